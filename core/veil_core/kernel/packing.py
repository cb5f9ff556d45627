"""Put rows and prototypes in the form that the inner loops need: centred, float32 and padded."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from veil_core.arrays import Floats, Ints
from veil_core.kernel.compiling import compiled
from veil_core.kernel.lanes import WIDTH

# Prototypes go four at a time: enough to hide a multiply-add's delay, and few enough for AVX2.
GROUP = 4
# A median of this many points is central enough, and costs next to nothing.
ORIGIN_SAMPLE = 15
# Points within this many times their own spread of zero lose at most two bits if left uncentred.
NEAR_ZERO = 4
# Distances between these two can be squared and added up in float32.
SHORTEST, LONGEST = 1e-15, 1e15


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def zeros_for_lanes(count: int, kind: DTypeLike) -> NDArray[Any]:
    """With room after the end, so that 16 numbers can be loaded from any place."""
    return np.zeros(count + WIDTH, kind)[:count]


def checked(rows: Floats, columns: int) -> Floats:
    """The compiled loops check no index, so shapes must be right before they run."""
    if rows.ndim != 2 or rows.shape[1] != columns:
        raise ValueError(f"Expected rows of {columns} columns, not {rows.shape[1:]}.")
    return rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)


def middle(points: Floats) -> Floats:
    """An origin around which float32 keeps the points' detail: zero if that is near enough.

    It rests on medians, so that one far point cannot drag it away.
    """
    sample = points[:: len(points) // ORIGIN_SAMPLE + 1].astype(np.float64)
    if len(sample):
        median = np.sort(sample, axis=0)[len(sample) // 2]
        with np.errstate(invalid="ignore", over="ignore"):
            typical = np.sort(np.abs(sample - median).max(axis=1))[len(sample) // 2]
            if np.abs(median).max() > NEAR_ZERO * typical:
                return np.asarray(median)
    return np.zeros(points.shape[1])


def packed(rows: Floats, origin: Floats) -> Floats:
    """`rows - origin` as float32 in C order, widened with zeros to a multiple of four columns."""
    shape = (len(rows), round_up(rows.shape[1], 4))
    ready = rows.dtype == np.float32 and rows.shape == shape and rows.flags.c_contiguous
    if ready and not origin.any():
        out = rows.view()
    else:
        out = np.empty(shape, np.float32)
        shift(rows, origin, out)
    out.flags.writeable = False  # always, or numba would compile each loop for both kinds
    return out


def packed_prototypes(prototypes: Floats, origin: Floats) -> Floats:
    """`prototypes - origin` as float32, with infinitely far ones to fill the last group."""
    if prototypes.ndim != 2 or not len(prototypes) or prototypes.shape[1] != len(origin):
        raise ValueError(f"Expected prototypes of {len(origin)} columns, not {prototypes.shape}.")
    out = np.empty((round_up(len(prototypes), GROUP), len(origin)), np.float32)
    shift(np.ascontiguousarray(prototypes, np.float64), origin, out)
    out[len(prototypes) :] = np.inf
    return out


@compiled
def shift(rows: Floats, origin: Floats, out: Floats) -> None:
    """Write `rows - origin` to `out`, and zeros to its further columns."""
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            out[row, column] = rows[row, column] - origin[column]
        for column in range(rows.shape[1], out.shape[1]):
            out[row, column] = 0


def every_row(count: int) -> Ints:
    """Picks of all the rows. Picks are row numbers, the last repeated to fill the last tile."""
    picks = np.arange(round_up(count, WIDTH))
    picks[count:] = count - 1
    return picks
