"""A way out of K-means' local optima: move a centre that is hardly missed to where rows are far."""

import numpy as np

from veil_core.arrays import Floats
from veil_core.kernel import LocalRows, nearest
from veil_core.kmeans import KMeansFit, lloyd

MOST_TRIES = 40
TRIES_PER_CENTRE = 2
STEPS_PER_TRY = 10
TOLERANCE = 1e-4


def with_swaps(
    rows: Floats, weights: Floats, fit: KMeansFit, rng: np.random.Generator
) -> KMeansFit:
    """The fit after those of some random swaps that lowered its cost. Meant for few rows."""
    source, k = LocalRows(rows, weights), len(fit.centres)
    for _ in range(min(TRIES_PER_CENTRE * (k - 1), MOST_TRIES)):
        costs = weights * ((rows - fit.centres[nearest(rows, fit.centres)]) ** 2).sum(axis=1)
        if not costs.any():
            break
        missed = merging_costs(fit.centres, fit.weights).min(axis=1) * rng.lognormal(0, 0.5, k)
        start = fit.centres.copy()
        start[missed.argmin()] = rows[rng.choice(len(rows), p=costs / costs.sum())]
        fit = min(fit, lloyd(source, start, STEPS_PER_TRY, TOLERANCE), key=lambda each: each.cost)
    return lloyd(source, fit.centres)


def merging_costs(centres: Floats, weights: Floats, doubts: Floats | float = 0.0) -> Floats:
    """Ward's rise in cost for each pair of clusters; infinite for a cluster with itself.

    `doubts` are the centres' expected squared errors, which add to their distances.
    """
    lengths = (centres**2).sum(axis=1) + doubts
    squares = np.maximum(lengths[:, None] + lengths - 2 * centres @ centres.T, 0)
    totals = np.maximum(weights[:, None] + weights, np.finfo(np.float64).tiny)
    costs = squares * np.outer(weights, weights) / totals
    np.fill_diagonal(costs, np.inf)
    return np.asarray(costs)
