"""Weighted K-means."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.kernel import LocalRows, RowSource


@dataclass(frozen=True)
class KMeansFit:
    centres: Floats
    weights: Floats
    cost: float
    steps: int


def lloyd(
    source: RowSource, start: Floats, max_steps: int = 100, tolerance: float = 1e-6
) -> KMeansFit:
    centres = np.array(start, np.float64)
    cells, steps = source.cell_sums(centres), 0
    while steps < max_steps:
        filled = cells.weights > 0
        centres[filled] = cells.sums[filled] / cells.weights[filled, None]
        cost, cells, steps = cells.cost, source.cell_sums(centres), steps + 1
        if cost - cells.cost <= tolerance * cost:
            break
    return KMeansFit(centres, cells.weights, cells.cost, steps)


def seed_centres(
    rows: Floats, k: int, rng: np.random.Generator, weights: Floats | None = None
) -> Floats:
    rows = np.asarray(rows, np.float64)
    weights = np.ones(len(rows)) if weights is None else weights
    gaps, chosen = np.full(len(rows), np.inf), []
    odds = weights
    for _ in range(k):
        total = np.cumsum(odds)
        trials = np.searchsorted(total, rng.random(2 + int(np.log(k))) * total[-1])
        after = np.minimum(gaps, ((rows - rows[trials, None]) ** 2).sum(axis=2))
        best = np.argmin(after @ weights)
        chosen.append(trials[best])
        gaps = after[best]
        odds = gaps * weights
    return rows[chosen]


def kmeans(
    rows: Floats,
    k: int,
    rng: np.random.Generator,
    weights: Floats | None = None,
    restarts: int = 10,
) -> KMeansFit:
    source = LocalRows(rows, weights)
    fits = (lloyd(source, seed_centres(rows, k, rng, weights)) for _ in range(restarts))
    return min(fits, key=lambda fit: fit.cost)
