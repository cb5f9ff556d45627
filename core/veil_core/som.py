"""The batch self-organising map. Its units are the rows of an array, in the map's reading order."""

from typing import TYPE_CHECKING

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.kernel import RowSource, nearest
from veil_core.kmeans import kmeans

if TYPE_CHECKING:
    from minisom import MiniSom

Shape = tuple[int, int]

# Widths are in steps of the grid. A wide start orders the map; a narrow end fits it to the rows.
FIRST_WIDTH_PER_SIDE = 0.3
LAST_WIDTH = 0.7
# Evenly spread units have the rows' own variance when they span this many deviations each way.
START_SPAN = np.sqrt(3)
SWAP_REACH = 2  # longer swaps would mend a fold at the cost of the map's overall order
ROWS_AT_ONCE = 1024


def plane_start(rows: Floats, shape: Shape, weights: Floats | None = None) -> Floats:
    """Units spread over the plane of the two strongest principal axes.

    The map's longer side follows the strongest axis.
    """
    mean = np.average(rows.astype(np.float64, copy=False), axis=0, weights=weights)
    centred = rows - mean
    weighted = (
        centred / len(rows) if weights is None else centred * (weights / weights.sum())[:, None]
    )
    variances, axes = np.linalg.eigh(weighted.T @ centred)
    variances, axes = variances[::-1][:2], axes.T[::-1][:2]
    # Libraries disagree on an axis's sign, so its largest entry is made positive.
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    spans = axes * (signs * START_SPAN * np.sqrt(variances.clip(0)))[:, None]
    sides = np.array(shape)
    places = (2 * _grid(shape) + 1 - sides) / sides
    longer_first = np.argsort(-sides, kind="stable")[: len(spans)]
    return np.asarray(mean + places[:, longer_first] @ spans)


def neighbourhood(shape: Shape, width: float) -> Floats:
    """How strongly each unit pulls each other one: a Gaussian of their distance on the grid."""
    down, across = (
        np.exp(-0.5 * (np.subtract.outer(np.arange(side), np.arange(side)) / width) ** 2)
        for side in shape
    )
    return np.asarray(np.kron(down, across), np.float64)


def batch_step(units: Floats, sums: Floats, weights: Floats, shape: Shape, width: float) -> Floats:
    """Move each unit to the mean of its neighbourhood's rows; one that no row reaches stays."""
    pull = neighbourhood(shape, width)
    reach = (pull @ weights)[:, None]
    moved = np.array(units, np.float64)
    np.divide(pull @ sums, reach, out=moved, where=reach > np.finfo(np.float64).tiny)
    return moved


def train(source: RowSource, start: Floats, shape: Shape, epochs: int = 10) -> Floats:
    """One batch step for each epoch, with a shrinking neighbourhood."""
    first_width = max(FIRST_WIDTH_PER_SIDE * max(shape), LAST_WIDTH)
    units = start
    for width in np.geomspace(LAST_WIDTH, first_width, epochs)[::-1]:
        cells = source.cell_sums(units)
        units = batch_step(units, cells.sums, cells.weights, shape, width)
    return units


def untangling(units: Floats, shape: Shape, rows: Floats, weights: Floats) -> Ints:
    """An order of the units with a lower topographic error, by swaps between nearby places."""
    ties = _ties(units, rows, weights)
    grid = _grid(shape)
    apart = np.abs(grid[:, None] - grid).max(axis=2)
    adjacent = (apart == 1).astype(np.float64)
    first, second = np.nonzero(np.triu(apart <= SWAP_REACH, 1))
    order, fits = np.arange(len(units)), ties @ adjacent  # of each unit, at each place
    for _ in range(len(units)):
        one, other = order[first], order[second]
        gains = fits[one, second] + fits[other, first] - fits[one, first] - fits[other, second]
        gains += 2 * ties[one, other] * adjacent[first, second]  # they stay neighbours
        best = gains.argmax()
        if gains[best] <= 1e-9 * weights.sum():
            break
        here, there = first[best], second[best]
        change = adjacent[there] - adjacent[here]
        near = np.flatnonzero(change)
        fits[:, near] += np.outer(ties[one[best]] - ties[other[best]], change[near])
        order[[here, there]] = order[[there, here]]
    return order


def _ties(units: Floats, rows: Floats, weights: Floats) -> Floats:
    """For each pair of units, the weight of the rows to which they are the two nearest."""
    ties, lengths = np.zeros((len(units), len(units))), (units**2).sum(axis=1)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        pairs = np.argpartition(lengths - 2 * rows[part] @ units.T, 1, axis=1)
        np.add.at(ties, (pairs[:, 0], pairs[:, 1]), weights[part])
    return ties + ties.T


def merge_units(units: Floats, hits: Floats, k: int, rng: np.random.Generator) -> Ints:
    """The cluster of each unit, by K-means on the units weighted by their (maybe noisy) hits."""
    weights = np.maximum(hits, 0.0)
    return nearest(units, kmeans(units, k, rng, weights if weights.any() else None).centres)


def as_minisom(units: Floats, shape: Shape) -> "MiniSom":
    from minisom import MiniSom

    som = MiniSom(*shape, input_len=units.shape[1])
    som.get_weights()[:] = units.reshape(*shape, -1)
    return som


def u_matrix(units: Floats, shape: Shape) -> Floats:
    """Each unit's mean distance to its neighbours, laid out as the map; the largest is 1."""
    if (units == units[0]).all():
        return np.zeros(shape)
    return np.asarray(as_minisom(units, shape).distance_map(scaling="mean"))


def quantisation_error(units: Floats, shape: Shape, rows: Floats) -> float:
    """The mean distance from a row to its nearest unit."""
    return float(as_minisom(units, shape).quantization_error(rows))


def topographic_error(units: Floats, shape: Shape, rows: Floats) -> float:
    """The share of rows whose two nearest units are not neighbours on the map."""
    return float(as_minisom(units, shape).topographic_error(rows))


def _grid(shape: Shape) -> Ints:
    return np.indices(shape).reshape(2, -1).T
