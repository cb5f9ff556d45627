"""Operations whose result for a row depends on that row and the arguments alone, bit for bit."""

import numpy as np
from numba import njit

from veil_core.arrays import Floats, Ints


def nearest(rows: Floats, prototypes: Floats) -> Ints:
    cells = np.zeros(len(rows), np.int32)
    origin = np.mean(prototypes, axis=0)
    _nearest(_single(rows - origin), _single(prototypes - origin), cells)
    return cells


def project(rows: Floats, origin: Floats, matrix: Floats) -> Floats:
    out = np.zeros((len(rows), matrix.shape[1]), np.float32)
    _project(_single(rows - origin), _single(matrix), out)
    return out


def _single(array: Floats) -> Floats:
    return np.array(array, np.float32, order="C")


@njit(cache=True, nogil=True)
def _nearest(rows: Floats, prototypes: Floats, cells: Ints) -> None:
    for row in range(len(rows)):
        best = np.float32(np.inf)
        for cell in range(len(prototypes)):
            distance = np.float32(0)
            for column in range(rows.shape[1]):
                distance += (rows[row, column] - prototypes[cell, column]) ** 2
            if distance < best:
                best, cells[row] = distance, cell


@njit(cache=True, nogil=True)
def _project(rows: Floats, matrix: Floats, out: Floats) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            for axis in range(matrix.shape[1]):
                out[row, axis] += rows[row, column] * matrix[column, axis]
