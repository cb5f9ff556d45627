"""What a site says about its own export: how its columns map to the study's, and how to read it."""

from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from veil_core.columns import Spelling, category_key
from veil_core.settings import Settings


def _check_date_format(pattern: str) -> str:
    day = date(2024, 3, 1)
    try:
        understood = datetime.strptime(day.strftime(pattern), pattern).year == day.year
    except ValueError:
        understood = False
    if not understood:
        raise ValueError('write it like "%d/%m/%Y", with %d for day, %m for month and %Y for year')
    return pattern


DateFormat = Annotated[str, AfterValidator(_check_date_format)]


class ColumnSource(Settings):
    """One entry of a site file's [columns]. A cell x becomes x * multiply + add."""

    model_config = ConfigDict(populate_by_name=True)

    name: str | None = Field(None, alias="from", min_length=1)
    multiply: float = Field(1.0, strict=True)
    add: float = Field(0.0, strict=True)
    values: dict[str, Spelling] = Field(default_factory=dict)
    missing: tuple[Spelling, ...] = ()
    date_format: DateFormat | None = None
    absent: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.absent and self.model_dump(exclude_defaults=True).keys() != {"absent"}:
            raise ValueError("`absent = true` goes with no other key")
        if self.multiply == 0:
            raise ValueError("`multiply` cannot be 0")
        if len({category_key(spelling) for spelling in self.values}) < len(self.values):
            raise ValueError("`values` lists a spelling twice (letter case and `.0` do not count)")
        return self


class TableFormat(Settings):
    """Answers to what a file can leave open. None is needed until a message asks for it."""

    decimal: Literal[".", ","] | None = None
    date_format: DateFormat | None = None
    sheet: str | None = None
    row_by_row: bool = False  # no cell may settle how another row's is read

    def overridden_by(self, options: Self) -> Self:
        return self.model_copy(update=options.model_dump(exclude_defaults=True))


AS_DECLARED = ColumnSource()
AS_FOUND = TableFormat()
