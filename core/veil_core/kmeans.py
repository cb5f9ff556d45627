"""Weighted K-means. Weights are never negative."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.kernel import CellSums, LocalRows, RowSource
from veil_core.kernel.seeding import seed_centres

__all__ = ["KMeansFit", "kmeans", "lloyd", "seed_centres"]

# The centre of an empty cell is put this share of a typical row's distance from a heavy centre:
# near enough to cut that cell in half, and far enough for float32 to tell the two apart.
SPLIT_STEP = 0.05
# A cell of identical rows cannot be cut, so a settled fit tries this many others before it ends.
SPLIT_ATTEMPTS = 3


@dataclass(frozen=True)
class KMeansFit:
    """Centres, with the weight of the rows nearest to each and their squared distances' sum."""

    centres: Floats
    weights: Floats
    cost: float
    steps: int


def kmeans(
    rows: Floats,
    k: int,
    rng: np.random.Generator,
    weights: Floats | None = None,
    restarts: int = 10,
) -> KMeansFit:
    """The cheapest of several fits from k-means++ starts."""
    source = LocalRows(rows, weights)
    fits = (lloyd(source, seed_centres(rows, k, rng, weights)) for _ in range(restarts))
    return min(fits, key=lambda fit: fit.cost)


def lloyd(
    source: RowSource, start: Floats, max_steps: int = 100, tolerance: float = 1e-6
) -> KMeansFit:
    """Move centres to their cells' means until a step saves at most `tolerance` of the cost."""
    centres = np.array(start, np.float64)
    cells, steps, attempts = source.cell_sums(centres), 0, 0
    while steps < max_steps:
        weights = cells.weights[:, None]
        np.divide(cells.sums, weights, out=centres, where=weights > 0)
        if _wastes_a_centre(cells):
            _split_heavy_cells(centres, cells, skip=attempts)
        before, cells, steps = cells.cost, source.cell_sums(centres), steps + 1
        if not before - cells.cost > tolerance * before:
            if attempts == SPLIT_ATTEMPTS or not _wastes_a_centre(cells):
                break
            attempts += 1
    return KMeansFit(centres, cells.weights, cells.cost, steps)


def _wastes_a_centre(cells: CellSums) -> bool:
    return cells.cost > 0 and int(np.count_nonzero(cells.weights)) < len(cells.weights)


def _split_heavy_cells(centres: Floats, cells: CellSums, skip: int) -> None:
    """Move the centres of empty cells beside those of the heaviest, which needs no row."""
    empty = np.flatnonzero(cells.weights == 0)
    heavy = np.argsort(-cells.weights, kind="stable")[: len(centres) - len(empty)]
    donors = heavy[(np.arange(len(empty)) + skip * len(empty)) % len(heavy)]
    # Any direction will do. Fixed ones keep a fit repeatable from its start alone.
    directions = np.random.default_rng(skip).standard_normal((len(empty), centres.shape[1]))
    deviation = np.sqrt(cells.cost / cells.weights.sum() / centres.shape[1])
    centres[empty] = centres[donors] + SPLIT_STEP * deviation * directions
