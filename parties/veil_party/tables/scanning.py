"""One pass over a table: every row and cell is checked, and the values are handed on in batches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from veil_core.arrays import Bools, Floats, Ints
from veil_core.columns import Column, category_key
from veil_core.study import Table
from veil_party.tables.arrow import from_numbers
from veil_party.tables.cells import ColumnReader, read_batches
from veil_party.tables.dates import Dates
from veil_party.tables.footers import FooterCheck
from veil_party.tables.grid import Batch, Blanks, Grid
from veil_party.tables.ids import IdReader, one_row_each
from veil_party.tables.layout import Expected
from veil_party.tables.opening import Source, open_table
from veil_party.tables.problems import quoted
from veil_party.tables.settings import AS_DECLARED, ColumnSource, TableFormat
from veil_party.tables.store import Ids
from veil_party.tables.summaries import Summaries

Sources = Mapping[str, ColumnSource]
MAP_IT = "rename the column, or give its name as `from` in the site file"
MAP_OR_DECLARE = f"{MAP_IT}, or `absent = true` if this site does not record it"


@dataclass(frozen=True)
class Rows:
    ids: Ids | None
    numbers: Ints
    left_out: int
    blanks: Blanks


@dataclass(frozen=True)
class Scan:
    source: Source
    columns: Mapping[str, Column]
    table: Table
    sources: Sources
    format: TableFormat
    quote_cells: bool = False
    any_ids: bool = False  # ids only label the rows, so they may repeat, be empty or be absent

    def run(self, take: Callable[[Floats], None]) -> Rows:
        """Pass each batch of values to `take`. Any problem is raised once all are known."""
        kept = self.rows_kept()
        ids, numbers, done = Ids(), [np.empty(0, np.int32)], 0
        with open_table(self.source, self._expected, self.format, self.quote_cells) as grid:
            readers = self._column_readers(grid)
            id_reader = self._id_reader(grid)
            as_text = [id_reader.position] if id_reader else []
            # In a column of the study, a label is refused as a cell or is one of the categories.
            unread = {0, *as_text} - {reader.position for reader in readers.values()}
            footer = FooterCheck(Summaries(unread))
            for batch in read_batches(grid, readers.values(), as_text):
                values = self._values(batch, readers, footer)
                chosen = slice(None) if kept is None else kept[done : done + len(values)]
                done += len(values)
                numbers.append(batch.rows[chosen].astype(np.int32))
                if id_reader:
                    ids.append(
                        id_reader.read(batch).take(from_numbers(np.arange(len(values))[chosen]))
                    )
                if len(numbers[-1]):
                    take(values[chosen])
            categories = [name for c in self.columns.values() for name in c.categories or ()]
            footer.check(grid.problems, set(map(category_key, categories)))
            all_numbers = np.concatenate(numbers)
            numbers.clear()
            if id_reader and kept is None and not self.any_ids:
                id_reader.refuse_repeats(ids, all_numbers)
        pa.default_memory_pool().release_unused()
        return Rows(ids if id_reader else None, all_numbers, done - len(all_numbers), grid.blanks)

    def rows_kept(self) -> Bools | None:
        """Under `repeated_ids = "first"` or "last", a first pass over the ids picks the rows."""
        if self.table.id is None or self.table.repeated_ids == "refuse" or self.any_ids:
            return None
        with open_table(self.source, self._expected, self.format) as grid:
            reader = self._id_reader(grid)
            ids = Ids(map(reader.read, grid.batches([reader.position]))) if reader else None
            # The second pass meets these problems again, and reports them with the rest.
            grid.problems.forget()
        return None if ids is None else one_row_each(ids, self.table.repeated_ids)

    def _values(
        self, batch: Batch, readers: dict[int, ColumnReader], footer: FooterCheck
    ) -> Floats:
        values = np.empty((len(batch.rows), len(self.columns)), order="F")
        for index in range(len(self.columns)):
            values[:, index] = readers[index].read(batch) if index in readers else np.nan
        sums = {r.position: values[:, i] for i, r in readers.items() if r.column.kind == "number"}
        footer.add(batch, sums)
        return values

    def _source(self, name: str) -> ColumnSource:
        return self.sources.get(name, AS_DECLARED)

    @property
    def _expected(self) -> Expected:
        names = [*self.columns, *filter(None, [self.table.id])]
        wanted = {
            self._source(name).name or name for name in names if not self._source(name).absent
        }
        return Expected(wanted, self.table.names)

    def _id_reader(self, grid: Grid) -> IdReader | None:
        if self.table.id is None:
            return None
        name = self._source(self.table.id).name or self.table.id
        if self.any_ids and not grid.positions_of(name):
            return None
        position = grid.find(name, MAP_IT)
        return None if position is None else IdReader(grid, position, self.any_ids)

    def _column_readers(self, grid: Grid) -> dict[int, ColumnReader]:
        """By the index of the study's column. One that is absent or not found has no reader."""
        readers, taken = {}, dict[int, str]()
        for index, (name, column) in enumerate(self.columns.items()):
            source = self._source(name)
            if column.kind != "number" and (source.multiply, source.add) != (1, 0):
                grid.problems.add(f"column {quoted(name)}: `multiply` and `add` are for numbers")
            if column.kind != "date" and source.date_format:
                grid.problems.add(f"column {quoted(name)}: `date_format` is for dates")
            position = None if source.absent else grid.find(source.name or name, MAP_OR_DECLARE)
            if position is not None:
                if not source.name and (twin := taken.setdefault(position, name)) != name:
                    both = f"{quoted(twin)} and {quoted(name)}"
                    grid.problems.add(f"{both} both match column {position + 1}; {MAP_IT}")
                dates = Dates(source.date_format or self.format.date_format, self.format.row_by_row)
                readers[index] = ColumnReader(
                    grid, position, column, source, self.table.missing, dates
                )
        return readers
