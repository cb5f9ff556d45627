"""Reading the columns that a study names: as values, as encoded rows, or as text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.columns import Column, category_key
from veil_core.encoding import Encoding
from veil_core.errors import InputError
from veil_core.study import Study, Table
from veil_party.tables.arrow import Texts, distinct_texts
from veil_party.tables.layout import Expected
from veil_party.tables.opening import Source, open_table
from veil_party.tables.problems import quoted
from veil_party.tables.scanning import Scan, Sources
from veil_party.tables.settings import AS_FOUND, TableFormat
from veil_party.tables.store import Ids, RowStore

SAME_AS_STUDY: Sources = MappingProxyType({})


@dataclass(frozen=True)
class Values:
    values: Floats  # a column for each one asked for; see veil_core.encoding
    ids: Ids | None
    row_numbers: Ints
    id_name: str | None = None
    doubtful_line: int | None = None  # the first blank row that may be a person without values


@dataclass(frozen=True)
class SiteTable:
    features: Floats
    outcomes: Floats
    ids: Ids | None
    row_numbers: Ints
    # Exact figures about this site's rows, which never leave it: shares of rows by column, and
    # the numbers of rows that `repeated_ids` left out and of blank ones.
    clipped: dict[str, float] = field(default_factory=dict)
    missing: dict[str, float] = field(default_factory=dict)
    id_name: str | None = None
    repeated: int = 0
    blank: int = 0
    spanned: dict[str, float] = field(default_factory=dict)  # the share of the bounds' range

    @cached_property
    def plain_ids(self) -> list[str]:
        """The ids without the leading zeros and the `.0` that spreadsheets add and drop."""
        return [re.sub(r"^0*(\d+)(?:\.0+)?$", r"\1", text) for text in self.ids or ()]

    @property
    def blank_note(self) -> str:
        rows = "1 blank row was" if self.blank == 1 else f"{self.blank:,} blank rows were"
        return (
            f"{rows} skipped and not numbered. To keep a person without any value, write NA in "
            "the cells."
        )


def check_sources(sources: Sources, columns: Iterable[str], table: Table) -> None:
    """A mistyped key would leave its column in the site's own unit or codes."""
    known = [*columns, *filter(None, [table.id])]
    if unknown := [quoted(name) for name in sources if name not in known]:
        raise InputError(
            f"the site file maps {', '.join(unknown)}, which the study does not have; "
            f"the keys under [columns] are the study's names: {', '.join(known)}"
        )


def read_table(
    source: Source,
    study: Study,
    sources: Sources = SAME_AS_STUDY,
    format: TableFormat = AS_FOUND,
    *,
    quote_cells: bool = False,
) -> SiteTable:
    """A site's rows in the study's encoding. Messages show cells only with `quote_cells`."""
    check_sources(sources, study.columns, study.table)
    if study.neighbours == "replace" and study.privacy.noise:
        # Adding a row can only get a file refused, but replacing one could turn its dates round.
        format = format.model_copy(update={"row_by_row": True})
    columns = study.features | study.outcomes
    scan = Scan(source, columns, study.table, sources, format, quote_cells)
    return _encode(scan, study.encoding, study.outcome_encoding)


def read_encoded(
    source: Source,
    encoding: Encoding,
    table: Table,
    sources: Sources = SAME_AS_STUDY,
    format: TableFormat = AS_FOUND,
    *,
    any_ids: bool = False,
) -> SiteTable:
    """Like `read_table`, with only an encoding. `any_ids` keeps each row, whatever its id."""
    scan = Scan(source, encoding.columns, table, sources, format, any_ids=any_ids)
    return _encode(scan, encoding, Encoding({}))


def read_columns(
    source: Source,
    columns: Mapping[str, Column],
    table: Table,
    sources: Sources = SAME_AS_STUDY,
    format: TableFormat = AS_FOUND,
) -> Values:
    """The columns in the study's units, neither clipped nor encoded."""
    store = RowStore(len(columns), np.float64)
    rows = Scan(source, columns, table, sources, format).run(store.append)
    return Values(store.finish(), rows.ids, rows.numbers, table.id, rows.blanks.doubtful_line)


def read_text_column(
    source: Source, name: str, table: Table, format: TableFormat = AS_FOUND
) -> Texts:
    """One column as text, row for row with `read_table`. Spellings of one category become one."""
    parts, spellings = [], dict[str, str]()
    with open_table(source, Expected([name], table.names), format) as grid:
        position = grid.find(name, "check its spelling")
        for batch in grid.batches([position]) if position is not None else ():
            texts, which = distinct_texts(batch.cells[position or 0])
            tidy = [spellings.setdefault(category_key(text), text.strip()) for text in texts]
            parts.append(np.array(tidy, np.dtypes.StringDType())[which])
    kept = Scan(source, {}, table, SAME_AS_STUDY, format).rows_kept()
    return np.concatenate(parts)[slice(None) if kept is None else kept]


def _encode(scan: Scan, features: Encoding, outcomes: Encoding) -> SiteTable:
    stores = RowStore(features.width, np.float32), RowStore(outcomes.width, np.float32)
    split = len(features.columns)
    low, high = np.array([(column.low, column.high) for column in scan.columns.values()]).T
    clipped, missing = np.zeros((2, len(low)), np.int64)
    least, greatest = high.copy(), low.copy()

    def take(values: Floats) -> None:
        # Most columns have nothing to count, and their least and greatest values show it.
        lowest, highest = values.min(0), values.max(0)
        for index in np.flatnonzero(~((lowest >= low) & (highest <= high))):
            column = values[:, index]
            lowest[index], highest[index] = np.fmin.reduce(column), np.fmax.reduce(column)
            clipped[index] += np.count_nonzero((column < low[index]) | (column > high[index]))
            missing[index] += np.count_nonzero(np.isnan(column))
        np.fmin(least, lowest.clip(low, high), out=least)
        np.fmax(greatest, highest.clip(low, high), out=greatest)
        stores[0].append(features.encode(values[:, :split]))
        stores[1].append(outcomes.encode(values[:, split:]))

    rows = scan.run(take)
    return SiteTable(
        features=stores[0].finish(),
        outcomes=stores[1].finish(),
        ids=rows.ids,
        row_numbers=rows.numbers,
        clipped=dict(zip(scan.columns, (clipped / len(rows.numbers)).tolist(), strict=True)),
        missing=dict(zip(scan.columns, (missing / len(rows.numbers)).tolist(), strict=True)),
        id_name=None if rows.ids is None else scan.table.id,
        repeated=rows.left_out,
        blank=rows.blanks.count,
        spanned=dict(zip(scan.columns, ((greatest - least) / (high - low)).tolist(), strict=True)),
    )
