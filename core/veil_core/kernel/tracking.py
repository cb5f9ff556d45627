"""Keep each row's cell up to date while the prototypes move.

A row's margin is how much further its second nearest prototype is than its nearest. A move cannot
shrink it by more than those two prototypes travelled, so a row is searched again only when its
margin is used up (Hamerly 2010, with his two bounds kept as their difference).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.kernel import coarse
from veil_core.kernel.compiling import compiled, inlined
from veil_core.kernel.lanes import WIDTH, bits_if_less, list_set_bits, load, spread
from veil_core.kernel.packing import LONGEST, SHORTEST, zeros_for_lanes
from veil_core.kernel.tiles import search

# Below these sizes the coarse search does not repay a copy of the rows, or its compilation.
COARSE_WORK_PER_ROW = 100
COARSE_WORK = 50_000_000
# For each byte, the places of its set bits and then of the others.
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)


class CellTracker:
    """The cells of packed rows, none of which is further than `longest` from zero."""

    def __init__(self, rows: Floats, longest: float, part_size: int) -> None:
        self.cells = zeros_for_lanes(len(rows), np.int32)
        self._rows, self._longest, self._part_size = rows, longest, part_size
        self._margins = zeros_for_lanes(len(rows), np.float32)
        self._prototypes: Floats | None = None
        self._coarse: coarse.CoarseRows | None = None
        self._coarse_helps = coarse.IS_FASTER and SHORTEST < longest < LONGEST

    def forget(self) -> None:
        self._prototypes = None
        self.cells[:] = 0

    def move_to(self, prototypes: Floats, count: int) -> Callable[[slice], None]:
        """A function that updates a part's cells. Call it for every part, or else `forget`.

        The prototypes are packed, and the first `count` of them are real.
        """
        before, self._prototypes = self._prototypes, prototypes[:count]
        if before is None:
            losses = np.full(count, np.inf, np.float32)
        else:
            losses = _losses(before, self._prototypes)
        first_look = self._first_look(self._prototypes)
        cells, margins = self.cells, self._margins

        def update(part: slice) -> None:
            picks = _in_doubt(part.start, part.stop, cells, losses, margins)
            if first_look is not None:
                first_look(picks, cells, margins)
                picks = _in_doubt(part.start, part.stop, cells, losses[:0], margins)
                if len(picks) > self._part_size // 2:
                    self._coarse_helps = False  # a few far rows have made the integers too coarse
            search(self._rows, picks, prototypes, cells, margins)

        return update

    def _first_look(self, prototypes: Floats) -> coarse.Search | None:
        large = prototypes.size >= max(COARSE_WORK_PER_ROW, COARSE_WORK / (len(self._rows) + 1))
        if not (large and self._coarse_helps):
            return None
        self._coarse = self._coarse or coarse.CoarseRows(self._rows, self._longest, self._part_size)
        return self._coarse.search_among(prototypes)


@inlined
def rows_where(test: Any, a: Any, b: Any, start: int, stop: int) -> Any:
    """Picks of the rows that `test(a, b, row)` marks, with a bit for each of 16 from `row` on.

    Looking eight answers up at once spares a branch for each row, which no processor could guess.
    """
    picks, count = np.empty(stop - start + WIDTH, np.intp), 0
    for row in range(start, stop, WIDTH):
        bits = test(a, b, row)
        if row + WIDTH > stop:
            bits &= (1 << (stop - row)) - 1
        count += list_set_bits(bits & 255, row, _SET_BITS, picks, count)
        count += list_set_bits(bits >> 8, row + 8, _SET_BITS, picks, count)
    while count % WIDTH:
        picks[count], count = picks[count - 1], count + 1
    return picks[:count]


@compiled
def _losses(before: Floats, after: Floats) -> Floats:
    """The most margin that a row of each cell can have lost."""
    drifts = np.empty(len(before), np.float32)
    most = next_most = np.float32(0)
    for cell in range(len(before)):
        square = 0.0
        for column in range(before.shape[1]):
            square += (np.float64(before[cell, column]) - after[cell, column]) ** 2
        drifts[cell] = drift = np.float32(square**0.5 if square < np.inf else np.inf)
        if drift > next_most:
            most, next_most = (drift, most) if drift > most else (most, drift)
    for cell in range(len(before)):
        drifts[cell] += next_most if drifts[cell] == most else most
    return drifts


@inlined
def _used_up(margins: Floats, _: None, row: int) -> Any:
    return bits_if_less(spread(np.float32(0)), load(margins, row)) ^ (2**WIDTH - 1)


@compiled
def _in_doubt(start: int, stop: int, cells: Ints, losses: Floats, margins: Floats) -> Ints:
    """Take any losses off the margins, and pick the rows that have none left."""
    if len(losses):
        for row in range(np.uintp(start), np.uintp(stop)):
            margins[row] -= losses[np.uint32(cells[row])]
    picks: Ints = rows_where(_used_up, margins, None, start, stop)
    return picks
