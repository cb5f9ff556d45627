"""Noticing a total or a note at the foot of a sheet or text file: it would pass for a person."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from veil_core.arrays import Floats
from veil_core.columns import category_key
from veil_party.tables.arrow import Cells, distinct_texts, is_text, to_texts
from veil_party.tables.grid import Batch
from veil_party.tables.numbers import looks_like_number
from veil_party.tables.problems import Problems

LABEL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\b.{0,20}")
# With fewer rows above it, a row equals their sum by chance too often.
LEAST_ROWS = 5
# Totals are often rounded for display.
TOLERANCE = 1e-3
FIX = "delete it or, if it is real data, move it up"


@dataclass
class FooterCheck:
    _sums: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    _last: tuple[Batch, Mapping[int, Floats]] | None = None

    def add(self, batch: Batch, numbers: Mapping[int, Floats]) -> None:
        if batch.lines is None:  # not a format that people add totals to
            return
        with np.errstate(over="ignore", invalid="ignore"):
            for position, values in numbers.items():
                total = values.sum()
                self._sums[position] += float(np.nansum(values) if np.isnan(total) else total)
        self._last = batch, numbers

    def check(self, problems: Problems, categories: Collection[str] = ()) -> None:
        if self._last is None:
            return
        batch, numbers = self._last
        if _is_labelled(batch, categories) or self._adds_up(numbers, batch.rows[-1]):
            problems.add(f"{batch.place(-1)} looks like a totals row; {FIX}")
        elif _is_note(batch, categories):
            problems.add(f"{batch.place(-1)} looks like a note below the table; {FIX}")

    def _adds_up(self, numbers: Mapping[int, Floats], rows: int) -> bool:
        """Whether half of the last row's numbers are the sums of those above them."""
        present = matching = 0
        for position, values in numbers.items():
            last = float(values[-1])
            present += not np.isnan(last)
            is_sum = abs(self._sums[position] - 2 * last) < TOLERANCE * abs(last)
            # A rare flag's second 1 is also the sum of the rows above it.
            matching += is_sum and not (np.abs(values[:-1]) >= abs(last)).any()
        return rows > LEAST_ROWS and matching > 0 and 2 * matching >= present


def _is_note(batch: Batch, categories: Collection[str]) -> bool:
    """Whether the last row has none of the values wanted, and stands apart or starts with words."""
    first, *rest = (category_key(to_texts(cells[-1:])[0]) for cells in batch.cells.values())
    if batch.lines is None or not rest or any(rest) or first in categories:
        return False
    apart = len(batch.lines) > 2 and np.diff(batch.lines[-3:], n=2)[0] > 0
    wordy = " " in first and _ends_uniquely(batch.cells[0])
    return wordy or bool(apart and not looks_like_number(first))


def _is_labelled(batch: Batch, categories: Collection[str]) -> bool:
    for cells in filter(is_text, batch.cells.values()):
        key = category_key(to_texts(cells[-1:])[0])
        if LABEL.fullmatch(key) and key not in categories:
            return _ends_uniquely(cells)
        if key:
            break
    return False


def _ends_uniquely(cells: Cells) -> bool:
    _, which = distinct_texts(cells)
    return bool(np.count_nonzero(which == which[-1]) == 1)
