"""`predict`: label a table with a study's model, offline."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A study's model.json.")],
    table: Annotated[Path, Argument(metavar="TABLE", help="The rows to label.")],
    site: Annotated[
        Path | None,
        Option(metavar="FILE", help="A site file that maps the table's names and units."),
    ] = None,
) -> None:
    """Write each row's cluster as CSV on standard output. Nothing leaves this machine."""
    import sys

    from veil_core.model import read_model
    from veil_party.tables import read_encoded, write_labels

    fitted = read_model(model)
    if site:
        from veil_party.site_file import read_site

        own = read_site(site)
        rows = read_encoded(table, fitted.encoding, fitted.table, own.columns, own.reading)
    else:
        rows = read_encoded(table, fitted.encoding, fitted.table)
    write_labels(sys.stdout, rows, fitted.labels(rows.features))
