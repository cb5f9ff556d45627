"""Rows that can be added up per prototype, wherever they are kept."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any, Protocol, TypeVar

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.kernel.compiling import compiled, compiled_sums, inlined
from veil_core.kernel.lanes import add_four, bits_if_less, load, prefetch
from veil_core.kernel.packing import (
    LONGEST,
    SHORTEST,
    checked,
    middle,
    packed_prototypes,
    round_up,
    shift,
    zeros_for_lanes,
)
from veil_core.kernel.threads import map_parts
from veil_core.kernel.tiles import CACHE_LINE
from veil_core.kernel.tracking import CellTracker, rows_where

T = TypeVar("T")

# A part must be worth waking a thread for, and each brings its own totals to add up.
PART_NUMBERS = 2**18
MOST_PARTS = 32
# A figure this much smaller than the terms that cancelled to give it is summed afresh.
CANCELLED = 1e-8
# After a cell's sums come its weight, and all the weight that has ever entered or left it.
WEIGHT, TURNOVER = -2, -1
# Adding up this many rows takes about as long as fetching one from memory.
LOOK_AHEAD = 8


@dataclass(frozen=True)
class CellSums:
    """The weighted sum of the rows nearest to each prototype, and their weight.

    `cost` is the weighted sum of squared distances from the rows to those prototypes.
    """

    sums: Floats
    weights: Floats
    cost: float

    def __add__(self, other: "CellSums") -> "CellSums":
        return CellSums(
            self.sums + other.sums, self.weights + other.weights, self.cost + other.cost
        )


class RowSource(Protocol):
    def cell_sums(self, prototypes: Floats) -> CellSums: ...


class LocalRows:
    """A float32 copy of some rows, centred so that they may lie far from the origin.

    It keeps running totals, and after a small move of the prototypes reads only the rows that may
    have changed cell. The last bits depend on all the rows, so it has no place inside the gate.
    """

    def __init__(self, rows: Floats, weights: Floats | None = None) -> None:
        count, columns = rows.shape
        rows = checked(rows, columns)
        self._origin = middle(rows)
        self._rows = np.empty((count, round_up(columns, 4)), np.float32)
        self._weights = np.ones(count) if weights is None else np.full(count, weights, np.float64)
        self._part_size = max(PART_NUMBERS // self._rows.shape[1], count // MOST_PARTS) + 1
        self._counted = zeros_for_lanes(count, np.int32)  # the cell whose totals hold each row
        self._totals = np.empty((0, 0))
        self._lock = Lock()

        def pack(part: slice) -> tuple[float, float]:
            shift(rows[part], self._origin, self._rows[part])
            return self._cost(part, np.zeros((1, columns), np.float32))

        squares, largest = zip(*self._map(pack), strict=True)
        self._squares = sum(squares)
        longest = max(largest) ** 0.5
        self._tracker = CellTracker(self._rows, longest, self._part_size)
        in_range = longest == 0 or SHORTEST < longest < LONGEST
        self.suits_float32 = in_range and math.isfinite(self._squares)

    def cell_sums(self, prototypes: Floats) -> CellSums:
        with self._lock:
            return self._cell_sums(prototypes)

    def cells(self, prototypes: Floats) -> Ints:
        """Each row's nearest prototype: nearly free after `cell_sums` of the same prototypes."""
        with self._lock:
            self._cell_sums(prototypes)
            return self._counted.copy()

    def _cell_sums(self, prototypes: Floats) -> CellSums:
        targets, count = packed_prototypes(prototypes, self._origin), len(prototypes)
        # The totals are put back at the end, so that an interrupted pass makes the next start anew.
        totals, self._totals = self._totals, np.empty((0, 0))
        if len(totals) != count:
            totals = np.zeros((count, self._rows.shape[1] + 2))
            self._tracker.forget()
            self._counted[:] = -1
        self._recount(totals, self._tracker.move_to(targets, count))
        sums, weights = np.empty(prototypes.shape), np.empty(count)
        cost, cancelled = _read(totals, targets, self._origin, self._squares, sums, weights)
        if cancelled:
            totals[:], self._counted[:] = 0, -1
            self._recount(totals, lambda part: None)
            cost, _ = _read(totals, targets, self._origin, self._squares, sums, weights)
        if not cost >= CANCELLED * self._squares:
            cost = sum(self._map(lambda part: self._cost(part, targets)[0]))
        self._totals = totals
        return CellSums(sums, weights, cost)

    def _recount(self, totals: Floats, update_cells: Callable[[slice], None]) -> None:
        def changes(part: slice) -> Floats:
            update_cells(part)
            change = np.zeros(totals.shape)
            _move(
                part.start,
                part.stop,
                self._rows,
                self._weights,
                self._tracker.cells,
                self._counted,
                change,
            )
            return change

        for change in self._map(changes):
            totals += change

    def _cost(self, part: slice, prototypes: Floats) -> tuple[float, float]:
        return _cost(self._rows[part], self._weights[part], self._counted[part], prototypes)

    def _map(self, task: Callable[[slice], T]) -> list[T]:
        return map_parts(task, len(self._rows), self._part_size)


@inlined
def _differ(cells: Ints, counted: Ints, row: int) -> Any:
    now, before = load(cells, row), load(counted, row)
    return bits_if_less(now, before) | bits_if_less(before, now)


@inlined
def _add(totals: Floats, cell: np.uintp, weight: float, rows: Floats, row: np.uintp) -> None:
    for column in range(0, rows.shape[1], 4):
        add_four(totals, cell, weight, rows, row, column)
    totals[cell, WEIGHT] += weight
    totals[cell, TURNOVER] += abs(weight)


@compiled
def _move(
    start: int, stop: int, rows: Floats, weights: Floats, cells: Ints, counted: Ints, totals: Floats
) -> None:
    """Take each row that changed cell out of its old totals, and put it in its new ones."""
    picks = rows_where(_differ, cells, counted, start, stop)
    for i in range(len(picks)):
        if i + LOOK_AHEAD < len(picks):
            prefetch(weights, picks[i + LOOK_AHEAD])
            for column in range(0, rows.shape[1], CACHE_LINE):
                prefetch(rows, picks[i + LOOK_AHEAD], column)
        row = np.uintp(picks[i])
        if counted[row] == cells[row]:
            break  # the rest only fill the last tile
        if counted[row] >= 0:
            _add(totals, np.uintp(counted[row]), -weights[row], rows, row)
        _add(totals, np.uintp(cells[row]), weights[row], rows, row)
        counted[row] = cells[row]


@compiled
def _read(
    totals: Floats,
    prototypes: Floats,
    origin: Floats,
    squares: float,
    sums: Floats,
    weights: Floats,
) -> tuple[float, bool]:
    """Fill in `sums` and `weights`. Returns the cost, and whether any cell's totals cancelled."""
    cost, cancelled = squares, False
    for cell in range(len(totals)):
        weights[cell] = weight = totals[cell, WEIGHT]
        cancelled |= weight < CANCELLED * totals[cell, TURNOVER]
        for column in range(len(origin)):
            total, place = totals[cell, column], prototypes[cell, column]
            sums[cell, column] = total + weight * origin[column]
            cost += place * (weight * place - 2 * total)
    return cost, cancelled


@compiled_sums
def _cost(rows: Floats, weights: Floats, cells: Ints, prototypes: Floats) -> tuple[float, float]:
    """The weighted sum, and the largest, of the squared distances from rows to their prototypes."""
    cost = largest = 0.0
    for row in range(len(rows)):
        square = 0.0
        for column in range(prototypes.shape[1]):
            gap = np.float64(rows[row, column]) - prototypes[cells[row], column]
            square += gap * gap
        cost += weights[row] * square
        largest = square if square > largest else largest
    return cost, largest
