"""A table opened for reading, whatever its format: named columns that arrive in batches."""

import difflib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from veil_core.arrays import Ints
from veil_party.tables.arrow import Cells, from_texts
from veil_party.tables.numbers import Decimals
from veil_party.tables.problems import Problems, quoted
from veil_party.tables.spelling import name_key, positions_of

# About 16 MB of numbers: enough to hide the cost of a call, and little beside the encoded table.
BATCH_CELLS = 2**21


@dataclass(frozen=True)
class Batch:
    cells: dict[int, Cells]  # by the column's position in the file
    rows: Ints  # data rows, counted from 1
    lines: Ints | None = None  # where an editor or a spreadsheet shows them

    def place(self, index: int) -> str:
        return place(self.rows[index], None if self.lines is None else self.lines[index])


def place(row: int, line: int | None) -> str:
    return f"row {row}" if line is None else f"row {row} (line {line})"


def batch_of_texts(
    records: Sequence[Sequence[str]], wanted: Collection[int], rows: list[int], lines: list[int]
) -> Batch:
    cells = {position: from_texts([row[position] for row in records]) for position in wanted}
    return Batch(cells, np.array(rows, np.int64), np.array(lines, np.int64))


@dataclass
class Blanks:
    """The rows below the header that were skipped because they hold nothing."""

    count: int = 0  # empty lines that merely end the file are not counted
    # The line of the first that has a cell for each column, as a person without any value would.
    doubtful_line: int | None = None
    _since_data: int = 0

    def skip(self, line: int, has_all_cells: bool, count: int = 1) -> None:
        if has_all_cells and count:
            self.count += count
            self.doubtful_line = self.doubtful_line or line
        else:
            self._since_data += count

    def data_follows(self) -> None:
        self.count += self._since_data
        self._since_data = 0


@dataclass(frozen=True)
class Grid:
    names: list[str]
    # Takes the positions wanted, and those of them that may be parsed as numbers on the way.
    read: Callable[[Collection[int], Collection[int]], Iterator[Batch]]
    decimals: Decimals
    problems: Problems
    has_header: bool = True
    blanks: Blanks = field(default_factory=Blanks)  # complete once all batches are read

    def batches(self, wanted: Collection[int], numeric: Collection[int] = ()) -> Iterator[Batch]:
        count = 0
        # The first column is where a totals row has its label.
        for batch in self.read(sorted({0, *wanted}), numeric):
            if len(batch.rows):
                count += len(batch.rows)
                yield batch
            if self.problems.hopeless:
                self.problems.add("reading stopped early; correct these first")
                return
        if not count:
            self.problems.raise_any()
            self.problems.add("has no data rows")

    def positions_of(self, name: str) -> list[int]:
        return positions_of(name, self.names, self._keys)

    def find(self, name: str, fix: str) -> int | None:
        """A column's position. If there is none, or several, that is noted as a problem."""
        found = self.positions_of(name)
        if len(found) == 1:
            return found[0]
        if found:
            numbers = " and ".join(str(position + 1) for position in found)
            self.problems.add(
                f"columns {numbers} are all named {quoted(name)}; rename or delete one"
            )
        else:
            close = difflib.get_close_matches(name_key(name), self._keys, n=1, cutoff=0.75)
            hint = f" (is it {quoted(self.names[self._keys.index(close[0])])}?)" if close else ""
            self.problems.add(f"no column is named {quoted(name)}{hint}; {fix}")
        return None

    @cached_property
    def _keys(self) -> list[str]:
        return [name_key(name) for name in self.names]
