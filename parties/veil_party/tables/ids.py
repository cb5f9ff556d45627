"""Ids stay text, and each names one row: the privacy guarantee is for a person."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veil_core.arrays import Bools, Ints
from veil_party.tables.arrow import Cells, as_text, from_numbers, from_texts, places, to_flags
from veil_party.tables.grid import Batch, Grid
from veil_party.tables.problems import SHOWN_OF_A_KIND, quoted
from veil_party.tables.spelling import UNMEASURED
from veil_party.tables.store import Ids

# Narrower than the usual missing spellings: `NA` may well be someone's id.
NO_ID = frozenset({"", "NULL", "null", "NaN", "nan", "#N/A"})
# What a spreadsheet or a float leaves of a long id. R's 1e+05 has lost nothing.
ROUNDED = r"^[0-9](?:[.,][0-9]+)?[eE]\+(?:1[1-9]|[2-9][0-9])$"
MISSING = "the id is missing; fill it in"
LOST_DIGITS = "the id has been rounded like 1.2E+15; export the column again, as text"
# Bounds the memory of the search for repeats; each further share costs one pass over the ids.
MOST_COMPARED_AT_ONCE = 2**21


@dataclass(frozen=True)
class IdReader:
    grid: Grid
    position: int
    may_be_empty: bool = False
    _placeholders: set[str] = field(default_factory=set)

    def read(self, batch: Batch) -> Cells:
        ids = pc.utf8_trim_whitespace(as_text(batch.cells[self.position]))
        if not self.may_be_empty:
            for index, fault in self._faults(ids):
                self.grid.problems.add(f"{batch.place(index)}, {self._name}: {fault}", fault)
        return ids

    def _faults(self, ids: Cells) -> Iterator[tuple[int, str]]:
        # A spelling of no value may be an id. If it recurs, it stands for people who have none.
        for index in np.flatnonzero(_are_among(pc.ascii_lower(ids), list(UNMEASURED))).tolist():
            if (text := ids[index].as_py()) in NO_ID or text in self._placeholders:
                yield index, MISSING
            self._placeholders.add(text)
        for index in np.flatnonzero(to_flags(pc.match_substring_regex(ids, ROUNDED))).tolist():
            yield index, LOST_DIGITS

    def refuse_repeats(self, ids: Ids, rows: Ints) -> None:
        firsts = _standing_for(ids, len(rows), "first")
        repeats = np.flatnonzero(firsts != np.arange(len(rows), dtype=np.int32))
        for index in repeats[:SHOWN_OF_A_KIND]:
            self.grid.problems.add(
                f"row {rows[index]}, {self._name}: the id repeats that of row "
                f"{rows[firsts[index]]}; keep one row for each person, or set `repeated_ids` in "
                'the study to "first" or "last"',
                "repeated id",
            )
        if unshown := len(repeats[SHOWN_OF_A_KIND:]):
            self.grid.problems.add("", "repeated id", unshown)

    @property
    def _name(self) -> str:
        return f"column {quoted(self.grid.names[self.position])}"


def one_row_each(ids: Ids, rule: str) -> Bools:
    """Which rows stay. Each person's choice depends on that person's rows alone."""
    count = sum(len(cells) for _, cells in ids.parts())
    return np.equal(_standing_for(ids, count, rule), np.arange(count, dtype=np.int32))


def _standing_for(ids: Ids, count: int, rule: str) -> Ints:
    """For each row, the first or the last one with its id. A row without an id is on its own."""
    # Equal ids fall in the same share, so memory need hold only one share at a time.
    share_count = math.ceil(count / MOST_COMPARED_AT_ONCE)
    shares = np.zeros(count, np.int16)
    for part, cells in ids.parts():
        if share_count > 1:
            shares[part] = np.fromiter(map(hash, cells.to_pylist()), np.int64) % share_count
        shares[part][_are_among(cells, list(NO_ID))] = -1
    standing = np.arange(count, dtype=np.int32)
    for share in range(share_count):
        among = shares == share
        texts = [cells.take(from_numbers(np.flatnonzero(among[p]))) for p, cells in ids.parts()]
        person = places(pa.concat_arrays(texts))
        rows = np.flatnonzero(among)
        chosen = np.full(len(rows), count if rule == "first" else 0)
        (np.minimum if rule == "first" else np.maximum).at(chosen, person, rows)
        standing[rows] = chosen[person]
    return standing


def _are_among(ids: Cells, texts: list[str]) -> Bools:
    return to_flags(pc.is_in(ids, from_texts(texts)))
