"""`approve`: a site's consent to one exact study."""

from typing import Annotated

import typer

from veilcluster.commands.options import SITE_FILE, SiteFile, StudyFile

SHORTEST_HASH = 32  # digits; with fewer, an author could craft two studies that share them


def register(app: typer.Typer) -> None:
    app.command()(approve)


def approve(
    study_file: StudyFile,
    site: SiteFile = SITE_FILE,
    hash: Annotated[
        str | None,
        typer.Option(help=f"Do not ask, if the study's hash starts so ({SHORTEST_HASH}+ digits)."),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who approves. [default: your login]")
    ] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take an approval back.")] = False,
) -> None:
    """Show what a study would send from this site, and approve exactly that study."""
    import getpass
    from contextlib import closing

    from veil_core.errors import InputError
    from veil_core.study import read_study
    from veil_party.site.attend import check_allowed
    from veil_party.site.ledger import Ledger
    from veil_party.site.sheet import approval_sheet
    from veil_party.site.site_file import read_site

    study, own = read_study(study_file), read_site(site)
    try:
        who = by or getpass.getuser()
    except (KeyError, OSError):  # as in a container that runs under the host's user id
        raise InputError("this user has no login name; say who approves with --by NAME") from None
    if hash is not None and (len(hash) < SHORTEST_HASH or not study.hash.startswith(hash.lower())):
        raise InputError(
            f"{study_file}: its hash is {study.hash}; --hash must give its first {SHORTEST_HASH} "
            "digits or more. If they differ, this is not the study that was agreed"
        )
    with closing(Ledger(own.ledger)) as ledger:
        if withdraw:
            if not ledger.is_approved(study.hash):
                raise InputError(f"{study_file}: this study is not approved here")
            ledger.decide(study.hash, study.name, who, approved=False)
            print("Withdrawn. A `veilcluster party` that is running sends nothing more.")
            return
        own.keyring(study)  # fails unless the study pins this site's key
        check_allowed(own, study, ledger)
        print(approval_sheet(own, study, ledger), end="\n\n")
        if hash is None:
            typer.confirm("Approve this study?", abort=True)
        ledger.decide(study.hash, study.name, who, approved=True)
    print(f"Approved {study.hash[:SHORTEST_HASH]}. Any change to the study needs a new approval.")
