"""`init` and `check`: draft a study, and test a site's table against one."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from veilcluster.preparation.options import DateFormat, DecimalMark, Sheet, table_format

STUDY = Path("study.toml")


def register(app: typer.Typer) -> None:
    app.command()(init)
    app.command()(check)


def init(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="Your export, or a public table like it.")
    ],
    k: Annotated[
        str, Option("-k", metavar="K", help="Number of clusters, or a range such as 2-8.")
    ],
    id: Annotated[str | None, Option(metavar="COLUMN", help="Identifies a person.")] = None,
    outcome: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Describe it by cluster; do not cluster on it. Repeatable."),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave it out. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(metavar="CODE", help="Means no value in any column, as -999 may. Repeatable."),
    ] = None,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    out: Annotated[Path, Option(metavar="FILE", help="Never overwritten.")] = STUDY,
) -> None:
    """Draft a commented study file from a table."""
    from veil_core.study import Table
    from veilcluster.preparation.study_draft import write_draft

    table = Table(id=id, missing=tuple(missing or ()))
    format = table_format(decimal, date_format, sheet)
    print(write_draft(out, tables, k, table, outcome or (), exclude or (), format))


def check(
    table: Annotated[
        Path | None, Argument(metavar="TABLE", help="[default: the site file's table]")
    ] = None,
    study: Annotated[Path, Option(metavar="FILE", help="The study to check against.")] = STUDY,
    site: Annotated[
        Path | None,
        Option(metavar="FILE", help="A site file. Without TABLE, the default is site.toml."),
    ] = None,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
) -> None:
    """Test a table against a study, offline. Nothing is sent or spent."""
    from veilcluster.preparation.table_check import check_table

    if table is None or table.suffix.lower() == ".toml":
        table, site = None, site or table or Path("site.toml")
    check_table(study, table, site, table_format(decimal, date_format, sheet))
