"""Rows' vectors as integers of bounded length, and their exact sums.

The sensitivity of every release is settled here: whatever a vector holds, its integers are no
longer than the grid.
"""

import math

import numpy as np
from numba import njit

from veil_core.arrays import Floats, Ints

GRID = 2**20
SCATTER_GRID = 2**11  # coarser, since its entries are multiplied together
# The scatter's upper triangle is sent with these weights. As 7² < 2 · 5², it is no longer than 5
# times the whole matrix, and the entries off the diagonal get 5/7 of the noise.
DIAGONAL_WEIGHT, OFF_DIAGONAL_WEIGHT = 5, 7
SCATTER_BOUND = DIAGONAL_WEIGHT * SCATTER_GRID**2

_SLACK = 1 + 1e-9  # keeps a clipped vector inside the bound despite rounding


@njit(cache=True, nogil=True)
def within_l2(vectors: Floats, grid: int) -> Ints:
    """Clip each vector to length 1, scale it by `grid` and round towards zero."""
    integers = np.empty(vectors.shape, np.int32)
    # Most vectors are short enough as they are, and one flat pass over them is quick.
    numbers, flat = vectors.ravel(), integers.reshape(-1)
    for j in range(len(flat)):
        flat[j] = np.int32(numbers[j] * np.float32(grid) if abs(numbers[j]) <= 1 else 2 * grid)
    for row in range(len(vectors)):
        if _square(integers, row) > grid**2:
            length = 0.0
            for j in range(vectors.shape[1]):
                length += np.float64(vectors[row, j]) ** 2
            length = math.sqrt(length)
            if length < math.inf:  # only a hostile query overflows, and it must not show
                for j in range(vectors.shape[1]):
                    integers[row, j] = np.int32(vectors[row, j] * (grid / (length * _SLACK)))
            if _square(integers, row) > grid**2:
                integers[row] = 0
    return integers


@njit(inline="always")
def _square(integers: Ints, row: int) -> np.int64:
    square = np.int64(0)
    for j in range(integers.shape[1]):
        square += np.int64(integers[row, j]) * np.int64(integers[row, j])
    return square


@njit(cache=True, nogil=True)
def within_l1(vectors: Floats, grid: int) -> Ints:
    """As `within_l2`, with length measured as the sum of absolute values."""
    integers = np.zeros(vectors.shape, np.int32)
    for row in range(len(vectors)):
        vector, rounded = vectors[row], integers[row]
        length = 0.0
        for j in range(len(vector)):
            length += abs(np.float64(vector[j]))
        if not length < math.inf:
            continue
        scale = grid / max(1.0, length * _SLACK)
        check = np.int64(0)
        for j in range(len(vector)):
            rounded[j] = np.int32(vector[j] * scale)
            check += abs(np.int64(rounded[j]))
        if check > grid:
            rounded[:] = 0
    return integers


@njit(cache=True, nogil=True)
def add_to_cells(sums: Ints, cells: Ints, integers: Ints) -> None:
    for row in range(len(integers)):
        total, vector = sums[cells[row]], integers[row]
        for j in range(len(vector)):
            total[j] += vector[j]


def scatter_weights(width: int) -> Ints:
    rows, columns = np.triu_indices(width)
    return np.where(rows == columns, DIAGONAL_WEIGHT, OFF_DIAGONAL_WEIGHT)


def weighted_scatter(integers: Ints) -> Ints:
    """The weighted upper triangle of Σ xxᵀ, for up to 2³¹ rows on the scatter's grid."""
    # Every product and partial sum is an integer below 2⁵³, so doubles are exact in any order.
    doubles = integers.astype(np.float64)
    width = doubles.shape[1]
    triangle: Ints = (doubles.T @ doubles)[np.triu_indices(width)].astype(np.int64)
    return triangle * scatter_weights(width)
