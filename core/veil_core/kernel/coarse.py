"""A first look at the rows in 16-bit integers, which x86 multiplies twice as fast as floats.

How far rounding moved any row or prototype is measured and taken off the margins. A row whose
margin stays positive certainly has the right cell; only the others need the search in float32.
"""

import platform
from collections.abc import Callable

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.kernel.compiling import compiled, compiled_sums
from veil_core.kernel.lanes import (
    WIDTH,
    add,
    add_pair_products,
    add_product,
    as_floats,
    keep_and_set_bits,
    load,
    root,
    scatter,
    spread,
    spread_from,
)
from veil_core.kernel.packing import GROUP, round_up
from veil_core.kernel.threads import map_parts
from veil_core.kernel.tiles import add_over_columns, load_tile, lowest_two

IS_FASTER = platform.machine().lower() in {"x86_64", "amd64"}

# The longest row is scaled to this length, so that no score overflows int32.
RADIUS = 32_000
# More than float32 rounds off a squared distance of up to (2 * RADIUS)².
SQUARE_ROUNDING = 1024
WORST_SCORE = np.iinfo(np.int32).max

Search = Callable[[Ints, Ints, Floats], None]


class CoarseRows:
    """Packed rows, scaled and rounded, two columns to an int32."""

    def __init__(self, rows: Floats, longest: float, part_size: int) -> None:
        rounded = np.empty((len(rows), round_up(rows.shape[1], 8)), np.int16)
        self._pairs = rounded.view(np.int32)
        self._scale = np.float32(RADIUS / longest)
        self._error = max(
            map_parts(
                lambda part: _round(rows[part], self._scale, rounded[part]), len(rows), part_size
            )
        )

    def search_among(self, prototypes: Floats) -> Search | None:
        """A function of (picks, cells, margins), like `search` but with smaller margins.

        None if a prototype lies beyond all the rows, where the integers do not reach.
        """
        count, columns = prototypes.shape
        longest = np.sqrt(np.square(prototypes, dtype=np.float64).sum(axis=1).max())
        if not longest * self._scale <= RADIUS + 1:
            return None
        negated = np.zeros((round_up(count, GROUP), round_up(columns, 2)), np.int16)
        error = self._error + _round(prototypes, -self._scale, negated)
        half_squares = np.square(negated, dtype=np.int32).sum(axis=1, dtype=np.int32) // 2
        half_squares[count:] = WORST_SCORE
        cell_bits = 2 ** (len(negated) - 1).bit_length() - 1
        query = negated.view(np.int32), half_squares, cell_bits, error, self._scale
        return lambda picks, cells, margins: _search(self._pairs, picks, *query, cells, margins)


@compiled_sums
def _round(points: Floats, scale: np.float32, out: Ints) -> float:
    """Write the scaled points to `out`, and return the furthest that rounding moved one."""
    worst = np.float32(0)
    for row in range(len(points)):
        error = np.float32(0)
        for column in range(points.shape[1]):
            exact = points[row, column] * scale
            out[row, column] = whole = np.rint(exact)
            error += (exact - whole) * (exact - whole)
        for column in range(points.shape[1], out.shape[1]):
            out[row, column] = 0
        worst = error if error > worst else worst
    return float(worst**0.5 + 0.1)  # more than float32 itself rounds off


@compiled
def _search(
    rows: Ints,
    picks: Ints,
    negated: Ints,
    half_squares: Ints,
    cell_bits: int,
    error: float,
    scale: np.float32,
    cells: Ints,
    margins: Floats,
) -> None:
    """Rank prototypes p by |p|²/2 - p·x, a score that carries the cell in its lowest bits."""
    tile = np.empty((rows.shape[1], WIDTH), np.int32)
    zero, two = spread(np.int32(0)), spread(np.float32(2))
    score_bits = spread(np.int32(~cell_bits))
    doubt = np.float32(SQUARE_ROUNDING + 2 * cell_bits)
    unit, minus_unit = spread(np.float32(1 / scale)), spread(np.float32(-1 / scale))
    lost = spread(np.float32(-2 * error / scale))
    for at in range(0, len(picks), WIDTH):
        load_tile(rows, picks, at, tile)
        best = second = spread(np.int32(WORST_SCORE))
        for first in range(0, len(negated), GROUP):
            starts = (
                spread_from(half_squares, first),
                spread_from(half_squares, first + 1),
                spread_from(half_squares, first + 2),
                spread_from(half_squares, first + 3),
            )
            scores = add_over_columns(add_pair_products, starts, tile, negated, first)
            for i in range(GROUP):
                score = keep_and_set_bits(scores[i], score_bits, spread(np.int32(first + i)))
                best, second = lowest_two(score, best, second)
        square = zero
        for column in range(len(tile)):
            square = add_pair_products(square, load(tile, column, 0), load(tile, column, 0))
        near = root(add_product(add(as_floats(square), spread(doubt)), two, as_floats(best)))
        far = root(add_product(add(as_floats(square), spread(-doubt)), two, as_floats(second)))
        scatter(add_product(add_product(lost, far, unit), near, minus_unit), picks, at, margins)
        scatter(keep_and_set_bits(best, spread(np.int32(cell_bits)), zero), picks, at, cells)
