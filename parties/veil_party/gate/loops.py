"""The queries' arithmetic, as plain loops in which no row's result depends on another row."""

import math

import numpy as np
from numba import njit

from veil_core.arrays import Floats, Ints

LOG_RANGE = 1.5


@njit(cache=True, nogil=True)
def lengths(points: Floats) -> Floats:
    found = np.empty((len(points), 1), np.float32)
    for row in range(len(points)):
        square = 0.0
        for j in range(points.shape[1]):
            square += np.float64(points[row, j]) ** 2
        found[row, 0] = math.sqrt(square)
    return found


@njit(cache=True, nogil=True)
def offsets(rows: Floats, origin: Floats) -> Floats:
    found = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for j in range(len(origin)):
            offset = rows[row, j] - origin[j]
            found[row, j] = 0 if math.isnan(offset) else offset
    return found


@njit(cache=True, nogil=True, error_model="numpy")
def cell_offsets(
    points: Floats,
    measured: int,
    cells: Ints,
    prototypes: Floats,
    radii: Floats,
    spreads: Floats,
    weights: Floats,
) -> Floats:
    """Only the first `measured` coordinates count towards the distance."""
    width = points.shape[1]
    vectors = np.empty((len(points), width + 2), np.float32)
    for row in range(len(points)):
        point, prototype, vector = points[row], prototypes[cells[row]], vectors[row]
        square = 0.0
        for j in range(measured):
            vector[j] = point[j] - prototype[j]
            square += np.float64(vector[j]) ** 2
        ratio = max(math.sqrt(square) / spreads[cells[row]], 1e-30)
        for j in range(measured, width):
            vector[j] = point[j] - prototype[j]
            square += np.float64(vector[j]) ** 2
        scale = np.float32(weights[0] / max(math.sqrt(square), radii[cells[row]]))
        for j in range(width):
            vector[j] *= scale
        vector[width] = weights[1]
        vector[width + 1] = weights[2] * min(max(math.log(ratio) / LOG_RANGE, -1.0), 1.0)
    return vectors


@njit(cache=True, nogil=True, error_model="numpy")
def bearings(points: Floats, distances: Floats, rings: Floats) -> Floats:
    """A point whose distance is given as 0 adds nothing."""
    width = points.shape[1]
    vectors = np.zeros((len(points), len(rings) * width), np.float32)
    for row in range(len(points)):
        length = distances[row, 0]
        if not length > 0:
            continue
        outer = min(max(np.searchsorted(rings, length), 1), len(rings) - 1)
        way = min(max((length - rings[outer - 1]) / (rings[outer] - rings[outer - 1]), 0.0), 1.0)
        inward, outward = math.cos(way * math.pi / 2), math.sin(way * math.pi / 2)
        for j in range(width):
            vectors[row, (outer - 1) * width + j] = inward * points[row, j] / length
            vectors[row, outer * width + j] = outward * points[row, j] / length
    return vectors
