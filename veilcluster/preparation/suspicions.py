"""Signs that a table which reads without an error holds something else than the study means."""

from collections.abc import Iterator, Mapping

from veil_core.columns import Column
from veil_party.tables import ColumnSource, SiteTable
from veil_party.tables.problems import quoted

# Sound bounds clip a few outliers. More than this usually means another unit or a missing code.
SUSPECT_CLIPPED = 0.05
SUSPECT_MISSING = 0.5
# A larger unit, such as mmol/L for mg/dL, can stay inside the bounds, in a sliver of them.
SUSPECT_SPAN = 0.05
LEAST_ROWS_FOR_SPAN = 20
OTHER_UNIT = "If your unit differs, set `multiply` in the site file"


def suspicions(
    columns: Mapping[str, Column], table: SiteTable, sources: Mapping[str, ColumnSource]
) -> Iterator[str]:
    if table.blank:
        yield table.blank_note
    for name, missing in table.missing.items():
        column, present = columns[name], (1 - missing) * len(table.row_numbers)
        is_amount = column.kind == "number" and column.scale == "linear"
        if table.clipped[name] > SUSPECT_CLIPPED:
            yield (
                f"{percent(table.clipped[name])} of {quoted(name)} lies outside its bounds. "
                f"{OTHER_UNIT}; list codes for no value under `missing`."
            )
        elif is_amount and present >= LEAST_ROWS_FOR_SPAN and table.spanned[name] < SUSPECT_SPAN:
            yield (
                f"{quoted(name)} spans only {percent(table.spanned[name])} of the range between "
                f"its bounds. {OTHER_UNIT}."
            )
        if missing > SUSPECT_MISSING and not (name in sources and sources[name].absent):
            yield f"{percent(missing)} of {quoted(name)} is missing. Is it the right column?"


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
