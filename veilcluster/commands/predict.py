"""`predict`: label a table with a study's model, offline."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from veilcluster.preparation.options import DateFormat, DecimalMark, Sheet, table_format


def register(app: typer.Typer) -> None:
    app.command()(predict)


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A study's model.json.")],
    table: Annotated[Path, Argument(metavar="TABLE", help="The rows to label.")],
    site: Annotated[
        Path | None,
        Option(metavar="FILE", help="A site file that maps the table's names and units."),
    ] = None,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
) -> None:
    """Write each row's cluster as CSV on standard output. Nothing leaves this machine."""
    import sys

    from veil_core.model import read_model
    from veil_party.tables import check_sources, read_encoded, write_labels
    from veilcluster.preparation.suspicions import suspicions

    fitted, sources, reading = read_model(model), {}, table_format(decimal, date_format, sheet)
    if site:
        from veil_party.site.site_file import read_site

        own = read_site(site)
        sources = own.columns
        check_sources(sources, [*fitted.columns, *fitted.other_columns], fitted.table)
        reading = own.reading.overridden_by(reading)
    rows = read_encoded(table, fitted.encoding, fitted.table, sources, reading, any_ids=True)
    for warning in suspicions(fitted.columns, rows, sources):
        print(f"Warning: {warning}", file=sys.stderr)
    write_labels(sys.stdout.buffer, rows, fitted.labels(rows.features, flag_misfits=True))
