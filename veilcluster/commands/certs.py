"""`certs`: the consortium's authority, and each member's keys."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from veilcluster.commands.options import KEYS, Keys

Days = Annotated[int, typer.Option(min=1, max=3650, help="How long the certificate is valid.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A party's name, or `coordinator`.")]


def register(app: typer.Typer) -> None:
    certs = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for command in (create, request, sign, renew, withdraw):
        certs.command()(command)
    certs.command("list")(members)
    app.add_typer(certs, name="certs", help="Make, sign, renew and withdraw certificates.")


def create(keys: Keys = KEYS) -> None:
    """Create the consortium's authority. One member does this, once."""
    from veil_core.tls.authority import create_authority
    from veil_core.tls.certificates import fingerprint

    authority = create_authority(keys)
    print(f"Created the authority in {keys / 'authority'}. Keep that folder private.")
    print(
        f"Its fingerprint, which `doctor` shows to each site: {fingerprint(authority.certificate)}"
    )


def request(
    name: Name,
    host: Annotated[
        list[str] | None,
        typer.Option(help="For the coordinator: a name or address that sites dial. Repeatable."),
    ] = None,
    keys: Keys = KEYS,
) -> None:
    """Make a member's keys, and a request for a certificate."""
    from veil_core.tls.kit import request_certificate

    path = request_certificate(keys, name, tuple(host or ()))
    print(f"Send {path} to the authority, and no other file of that folder.")
    print(f"Save its answer as {path.with_suffix('.crt')}.")


def sign(
    requests: Annotated[list[Path], typer.Argument(metavar="REQUEST...", help="The .csr files.")],
    study: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="List these parties in this study; the first leads."),
    ] = None,
    days: Days = 365,
    keys: Keys = KEYS,
) -> None:
    """Issue certificates. Make sure that each request comes from the site that it names."""
    from veil_core.files import write_text
    from veil_core.study import read_study
    from veil_core.tls.authority import read_authority, read_request
    from veil_core.tls.certificates import identity_of
    from veilcluster.deployment.pinning import with_pins

    authority = read_authority(keys)
    identities = [identity_of(read_request(path)) for path in requests]
    text = with_pins(study, identities) if study else ""
    for identity, path in zip(identities, authority.sign(requests, timedelta(days)), strict=True):
        print(f"Send {path} to `{identity.name}` ({identity.describe()}).")
    if study:
        write_text(study, text)
        pinned = read_study(study)
        print(f"Send {study} to every site. Its parties: {', '.join(pinned.roster) or 'none'}.")
        print(f"Its hash: {pinned.hash}")


def renew(name: Name, days: Days = 365, keys: Keys = KEYS) -> None:
    """Issue a new certificate for a member's present keys."""
    from veil_core.tls.authority import read_authority

    print(f"Send {read_authority(keys).renew(name, timedelta(days))} to `{name}`.")


def withdraw(name: Name, keys: Keys = KEYS) -> None:
    """Shut a member's keys out for good."""
    from veil_core.envelopes import COORDINATOR
    from veil_core.tls.authority import read_authority

    path = read_authority(keys).withdraw(name)
    if name == COORDINATOR:
        print(f"Wrote {path}. Each site must put it in its folder of keys, and restart `party`.")
    else:
        print(f"Wrote {path}. It takes effect once it is in the coordinator's folder of keys.")


def members(keys: Keys = KEYS) -> None:
    """Show who holds a certificate, and until when."""
    from veil_core.tls.authority import read_authority
    from veil_core.tls.certificates import identity_of

    newest = {identity_of(held).name: held for held in read_authority(keys).members()}
    for name, held in sorted(newest.items()):
        print(f"{name}: until {held.not_valid_after_utc:%Y-%m-%d}, {identity_of(held).describe()}")
