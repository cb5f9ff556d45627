"""Noticing a total or a note at the foot of a sheet or text file: it would pass for a person."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import numpy as np

from veil_core.arrays import Floats
from veil_core.columns import category_key
from veil_party.tables.arrow import Cells, is_text, places, to_texts
from veil_party.tables.grid import Batch
from veil_party.tables.numbers import looks_like_number
from veil_party.tables.problems import Problems
from veil_party.tables.summaries import COUNT, MEAN, TOLERANCE, TOTAL, Summaries

LABEL = re.compile(rf"{TOTAL}|{MEAN}|median\b.{{0,20}}")
# One of these may well be a name or a state. Two of them end a block of statistics.
STATISTIC = re.compile(
    rf"{LABEL.pattern}|{COUNT}|(sd|sem?|iqr|range|variance|min(imum)?|max(imum)?):?"
    r"|(std?|stdev|standard)\b.{0,20}"
)
# With fewer rows above it, a row equals their sum by chance too often.
LEAST_ROWS = 5
FIX = "delete it or, if it is real data, move it up"


@dataclass
class FooterCheck:
    summaries: Summaries
    _last: tuple[Batch, Mapping[int, Floats]] | None = None

    def add(self, batch: Batch, numbers: Mapping[int, Floats]) -> None:
        if batch.lines is None:  # not a format that people add totals to
            return
        with np.errstate(over="ignore", invalid="ignore"):
            self.summaries.add(batch, numbers)
        self._last = batch, numbers

    def check(self, problems: Problems, categories: Collection[str] = ()) -> None:
        if self._last is None:
            return
        batch, numbers = self._last
        with np.errstate(over="ignore", invalid="ignore"):
            totals = self.summaries.places()
        upwards = reversed(range(len(batch.rows)))
        block = takewhile(partial(_is_labelled, batch, categories, STATISTIC), upwards)
        if len(foot := list(block)) < 2:
            is_total = _is_labelled(batch, categories, LABEL, len(batch.rows) - 1)
            foot = [-1] if is_total or self._adds_up(numbers, batch.rows[-1]) else []
        for place in totals:
            problems.add(f"{place} looks like a totals row; delete it, or relabel it", "totals")
        for place in map(batch.place, reversed(foot)):
            if place not in totals:
                problems.add(f"{place} looks like a totals row; {FIX}", "totals")
        if not foot and _is_note(batch, categories):
            problems.add(f"{batch.place(-1)} looks like a note below the table; {FIX}")

    def _adds_up(self, numbers: Mapping[int, Floats], rows: int) -> bool:
        """Whether half of the last row's numbers are the sums of those above them."""
        present = matching = 0
        for total, values in zip(self.summaries.tally[0].tolist(), numbers.values(), strict=True):
            last = float(values[-1])
            present += not np.isnan(last)
            is_sum = abs(total - 2 * last) < TOLERANCE * abs(last)
            # A rare flag's second 1 is also the sum of the rows above it.
            matching += is_sum and not (np.abs(values[:-1]) >= abs(last)).any()
        return rows > LEAST_ROWS and matching > 0 and 2 * matching >= present


def _is_note(batch: Batch, categories: Collection[str]) -> bool:
    """Whether the last row has none of the values wanted, and stands apart or starts with words."""
    first, *rest = (category_key(to_texts(cells[-1:])[0]) for cells in batch.cells.values())
    if batch.lines is None or not rest or any(rest) or first in categories:
        return False
    apart = len(batch.lines) > 2 and np.diff(batch.lines[-3:], n=2)[0] > 0
    wordy = " " in first and _is_unique(batch.cells[0], -1)
    return wordy or bool(apart and not looks_like_number(first))


def _is_labelled(
    batch: Batch, categories: Collection[str], label: re.Pattern[str], index: int
) -> bool:
    for cells in filter(is_text, batch.cells.values()):
        key = category_key(to_texts(cells[index : index + 1])[0])
        if label.fullmatch(key) and key not in categories:
            return _is_unique(cells, index)
        if key:
            break
    return False


def _is_unique(cells: Cells, index: int) -> bool:
    which = places(cells)
    return bool(np.count_nonzero(which == which[index]) == 1)
