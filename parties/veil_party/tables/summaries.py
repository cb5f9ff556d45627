"""Noticing a total, a mean or a count anywhere among the rows.

Its label proves nothing, since an id or a category may be the same word. Its numbers must agree.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from veil_core.arrays import Floats
from veil_core.columns import category_key
from veil_party.tables.arrow import from_numbers, is_text, starting_with, to_flags, to_texts
from veil_party.tables.grid import Batch

TOTAL = r"(grand |sub[- ]?)?(totals?|sum|summe|gesamt|totale|totaal)\b.{0,20}"
MEAN = r"(average|mean)\b.{0,20}"
COUNT = r"(n|count):?"
# What those can start with. Matching every id would add a tenth to the time of reading.
INITIALS = b" acgmnstACGMNST"
# These many are enough to tell subtotals from a category.
MOST_LABELLED = 100
# Totals are often rounded for display.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class _Labelled:
    place: str
    label: str
    own: Floats  # like all tallies here, the sums of the number columns above their counts
    above: Floats


@dataclass
class Summaries:
    label_positions: Collection[int]
    tally: Floats = field(default_factory=lambda: np.zeros((2, 1)))
    _found: list[_Labelled] = field(default_factory=list)

    def add(self, batch: Batch, numbers: Mapping[int, Floats]) -> None:
        for index, label in sorted(self._labels(batch).items()):
            own = _tally(numbers, slice(index, index + 1))
            above = self.tally + _tally(numbers, slice(index))
            self._found.append(_Labelled(batch.place(index), label, own, above))
        self.tally = self.tally + _tally(numbers, slice(None))

    def places(self) -> list[str]:
        """Rows that summarise the run above them, the run below, or the whole table."""
        if not self._found:
            return []
        starts = [np.zeros(1), *(row.above + row.own for row in self._found)]
        ends = [*(row.above for row in self._found), self.tally]
        runs = [end - start for start, end in zip(starts, ends, strict=True)]
        whole, verdicts = np.sum(runs, axis=0), defaultdict(list)
        for index, row in enumerate(self._found):
            agrees = any(_summarises(row, run) for run in (*runs[index : index + 2], whole))
            verdicts[row.label].append(agrees)
        # Of a category's many rows, a few agree by chance.
        return [row.place for row in self._found if np.mean(verdicts[row.label]) > 0.5]

    def _labels(self, batch: Batch) -> dict[int, str]:
        labels = {}
        room = MOST_LABELLED - len(self._found)
        for cells in filter(is_text, (batch.cells[at] for at in self.label_positions if room > 0)):
            indices = starting_with(cells, INITIALS)
            likely = cells.take(from_numbers(indices))
            flags = pc.match_substring_regex(likely, rf"(?i)^ *({TOTAL}|{MEAN}|{COUNT}) *$")
            for index in indices[to_flags(flags)][:room].tolist():
                labels[index] = category_key(to_texts(cells[index : index + 1])[0])
        return labels


def _tally(numbers: Mapping[int, Floats], rows: slice) -> Floats:
    tally = np.zeros((2, len(numbers)))
    for index, values in enumerate(column[rows] for column in numbers.values()):
        if np.isnan(total := values.sum()):
            values = values[~np.isnan(values)]
            total = values.sum()
        tally[:, index] = total, len(values)
    return tally


def _summarises(row: _Labelled, run: Floats) -> bool:
    present = row.own[1] > 0
    values, (sums, counts) = row.own[0, present], run[:, present]
    if not (counts > 1).any():
        return False
    if re.fullmatch(TOTAL, row.label):
        return bool(np.mean(abs(sums - values) < TOLERANCE * abs(values)) >= 0.5)
    exact = sums / np.maximum(counts, 1) if re.fullmatch(MEAN, row.label) else counts
    shown = [exact, *(exact.round(digits) for digits in range(3))]
    # An ordinary row is near the mean in a column or two, so this takes a majority.
    return bool(np.isclose(values, shown, TOLERANCE, 0).any(axis=0).mean() > 0.5)
