"""The options of every command that reads a table without a site file. Keep its imports light."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

if TYPE_CHECKING:
    from veil_party.tables import TableFormat

DecimalMark = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, if the table leaves it open.")
]
DateFormat = Annotated[
    str | None,
    Option(metavar="FORMAT", help="Such as %d/%m/%Y, if the table's dates can be read two ways."),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet, if several could be meant.")]


def table_format(decimal: str | None, date_format: str | None, sheet: str | None) -> "TableFormat":
    from veil_core.settings import validated
    from veil_party.tables import TableFormat

    given = {"decimal": decimal, "date_format": date_format, "sheet": sheet}
    return validated(TableFormat, given, "options")
