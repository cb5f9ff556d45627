"""The inner loops. They take 16 rows at a time, one in each lane, against four prototypes.

Distances are summed from differences. Expanding the square would save a subtraction, but in
float32 it loses the small distances of a table that also has large ones.
"""

from typing import Any

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.kernel.compiling import compiled, inlined
from veil_core.kernel.lanes import (
    WIDTH,
    Lanes,
    add_product,
    add_squared_gap,
    if_less,
    largest,
    load,
    prefetch,
    root,
    scatter,
    spread,
    spread_from,
    store,
    transpose,
)
from veil_core.kernel.packing import GROUP

# A margin is cut by this share of the distance, which is more than float32 rounding adds to it.
ROUNDING = 1e-4
CACHE_LINE = 16  # numbers of four bytes


@inlined
def load_tile(rows: Any, picks: Ints, at: int, tile: Any) -> None:
    """Put the rows `picks[at : at + 16]` in the lanes of `tile`, and send for the next ones."""
    if at + 2 * WIDTH < len(picks):
        for column in range(0, rows.shape[1], CACHE_LINE):
            for lane in range(WIDTH):
                prefetch(rows, picks[np.uintp(at + 2 * WIDTH + lane)], column)
    transpose(rows, rows.shape[1], picks, at, tile)


@inlined
def add_over_columns(add: Any, totals: Any, tile: Any, table: Any, first: int) -> Any:
    """Fold the tile's columns into four totals, one for each row of `table` from `first` on."""
    a, b, c, d = totals
    for column in range(table.shape[1]):
        values = load(tile, column, 0)
        a = add(a, values, spread_from(table, first, column))
        b = add(b, values, spread_from(table, first + 1, column))
        c = add(c, values, spread_from(table, first + 2, column))
        d = add(d, values, spread_from(table, first + 3, column))
    return a, b, c, d


@inlined
def squared_distances(tile: Floats, prototypes: Floats, first: int) -> Any:
    zero = spread(np.float32(0))
    return add_over_columns(add_squared_gap, (zero, zero, zero, zero), tile, prototypes, first)


@inlined
def lowest_two(score: Lanes, best: Lanes, second: Lanes) -> Any:
    loser = if_less(score, best, best, score)
    return if_less(score, best, score, best), if_less(loser, second, loser, second)


@inlined
def two_nearest(tile: Floats, prototypes: Floats) -> Any:
    """Each lane's cell, 0 if no distance is finite, and its two lowest squared distances."""
    best = second = spread(np.float32(np.inf))
    cell = spread(np.int32(0))
    for first in range(0, len(prototypes), GROUP):
        squares = squared_distances(tile, prototypes, first)
        for i in range(GROUP):
            cell = if_less(squares[i], best, spread(np.int32(first + i)), cell)
            best, second = lowest_two(squares[i], best, second)
    return cell, best, second


@compiled
def label(rows: Floats, picks: Ints, prototypes: Floats, cells: Ints) -> bool:
    """Set `cells[i]` for each `rows[picks[i]]`. False if any row is at no finite distance."""
    tile = np.empty((rows.shape[1], WIDTH), np.float32)
    furthest = spread(np.float32(0))
    for at in range(0, len(picks), WIDTH):
        load_tile(rows, picks, at, tile)
        cell, best, _ = two_nearest(tile, prototypes)
        store(cell, cells, at)
        furthest = if_less(furthest, best, best, furthest)
    return bool(largest(furthest) < np.inf)


@compiled
def search(rows: Floats, picks: Ints, prototypes: Floats, cells: Ints, margins: Floats) -> None:
    """Set the cell of each picked row, and its margin: how much further the runner-up is."""
    tile = np.empty((rows.shape[1], WIDTH), np.float32)
    for at in range(0, len(picks), WIDTH):
        load_tile(rows, picks, at, tile)
        cell, best, second = two_nearest(tile, prototypes)
        margin = add_product(root(second), root(best), spread(np.float32(-1 - ROUNDING)))
        scatter(cell, picks, at, cells)
        scatter(margin, picks, at, margins)


@compiled
def multiply(rows: Floats, picks: Ints, axes: Floats, out: Floats) -> None:
    """`out[picks] = rows[picks] @ axes.T`, but for the axes that only fill the last group."""
    tile = np.empty((rows.shape[1], WIDTH), np.float32)
    products = np.empty((len(axes), WIDTH), np.float32)
    zero = spread(np.float32(0))
    for at in range(0, len(picks), WIDTH):
        load_tile(rows, picks, at, tile)
        for first in range(0, len(axes), GROUP):
            totals = add_over_columns(add_product, (zero, zero, zero, zero), tile, axes, first)
            for i in range(GROUP):
                store(totals[i], products, first + i, 0)
        for axis in range(out.shape[1]):
            for lane in range(WIDTH):
                out[np.uintp(picks[np.uintp(at + lane)]), axis] = products[axis, lane]
