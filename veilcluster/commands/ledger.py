"""`ledger`: what this site's data set has spent, and what it has sent."""

from typing import Annotated

import typer

from veilcluster.commands.options import SITE_FILE, SiteFile


def register(app: typer.Typer) -> None:
    app.command()(ledger)


def ledger(
    site: SiteFile = SITE_FILE,
    audit: Annotated[
        bool, typer.Option("--audit", help="Every approval, charge and message, as JSON lines.")
    ] = False,
) -> None:
    """Show the privacy budget that was spent, and what is left."""
    from contextlib import closing

    from veil_party.site.ledger import Ledger
    from veil_party.site.site_file import read_site
    from veil_party.site.statement import audit_log, statement

    own = read_site(site)
    with closing(Ledger(own.ledger)) as opened:
        for line in audit_log(opened) if audit else statement(opened, own.policy):
            print(line)
