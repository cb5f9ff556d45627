"""`doctor` and `status`: is this site ready, and how far has the study come?"""

from pathlib import Path
from typing import Annotated

import typer

from veilcluster.commands.options import KEYS, SITE_FILE, Keys, SiteFile


def register(app: typer.Typer) -> None:
    app.command()(doctor)
    app.command()(status)


def doctor(
    study_file: Annotated[
        Path | None, typer.Argument(metavar="[STUDY]", help="Without one, only the connection.")
    ] = None,
    site: SiteFile = SITE_FILE,
) -> None:
    """Check this site's connection, certificate, approval and table, and name what is wrong."""
    from veil_core.errors import InputError, plain_lines
    from veil_core.study import read_study
    from veil_party.site.doctor import examine
    from veil_party.site.site_file import read_site

    failures = 0
    for verdict in examine(read_site(site), read_study(study_file) if study_file else None):
        print("ok    " if verdict.ok else "FAILED", plain_lines(verdict.text, " " * 7), flush=True)
        failures += not verdict.ok
    if failures:
        raise InputError(f"this site is not ready: {failures} of the checks failed")


def status(
    site: SiteFile = SITE_FILE,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Ask as the coordinator's operator, with --keys."),
    ] = None,
    keys: Keys = KEYS,
) -> None:
    """Show each study's step, and who is awaited."""
    from veil_core.envelopes import COORDINATOR
    from veil_core.tls.kit import read_kit
    from veil_party.network.enquiries import describe, statuses
    from veil_party.network.route import Route

    if coordinator:
        route = Route.to(coordinator, read_kit(keys, COORDINATOR))
    else:
        from veil_party.site.site_file import read_site

        route = read_site(site).route()
    print("\n".join(map(describe, statuses(route))) or "No study has been joined yet.")
