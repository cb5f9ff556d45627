"""From many groups to few centres, and moves of centres that no Lloyd step would make."""

import math

import numpy as np

from veil_core.arrays import Bools, Floats, Ints
from veil_core.kernel import LocalRows, nearest
from veil_core.kmeans import kmeans, lloyd
from veil_core.swaps import merging_costs, with_swaps
from veil_party.steps.groups import divided
from veil_party.steps.lloyd import Groups, joined, within_rank, within_shares

RESTARTS = 4
# With this many groups to a centre it matters little that a border runs through some of them.
POINTLIKE = 4
BLOB_WIDTH = 0.7  # in spreads
BLOB_ROWS, BLOB_ROWS_PER_CENTRE = 200, 8
EMPTIEST = 0.02  # of the mean size
SPLIT_GAIN = 0.62  # of a cell's variance along one axis; for a Gaussian it is 2/π at best
CENTRES_PER_MOVE = 10


def blobs(
    groups: Groups, variances: Floats, rows: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Ints]:
    """About so many imagined rows, with their weights and groups. Pairs keep each group's mean."""
    pairs = math.ceil(rows / len(groups) / 2)
    owners = np.repeat(np.arange(len(groups)), pairs)
    deviations = np.sqrt(within_shares(variances, groups.mean_square_spread))
    away = rng.normal(size=(len(owners), len(variances))) * deviations
    away *= BLOB_WIDTH * groups.spreads[owners, None]
    owners = np.tile(owners, 2)
    return (
        groups.points[owners] + np.vstack([away, -away]),
        groups.sizes[owners] / pairs / 2,
        owners,
    )


def best_centres(
    groups: Groups, start: Floats, variances: Floats, rng: np.random.Generator
) -> Floats:
    """K-means on the groups, from `start` unless another start does better."""
    k, points, weights = len(start), groups.points, groups.sizes
    if len(groups) < POINTLIKE * k:
        points, weights, _ = blobs(groups, variances, _blob_rows(k), rng)
    fits = lloyd(LocalRows(points, weights), start), kmeans(points, k, rng, weights, RESTARTS)
    return with_swaps(points, weights, min(fits, key=lambda fit: fit.cost), rng).centres


def merged(groups: Groups, centres: Floats, variances: Floats, rng: np.random.Generator) -> Groups:
    """What the groups say about the cells of these centres."""
    points, weights, owners = blobs(groups, variances, _blob_rows(len(centres)), rng)
    overlaps = np.full((len(centres), len(groups)), 1e-12 * weights.sum())
    np.add.at(overlaps, (nearest(points, centres), owners), weights)
    sizes = overlaps.sum(axis=1)
    overlaps /= sizes[:, None]
    gaps = (centres**2).sum(axis=1)[:, None] + (groups.points**2).sum(axis=1)
    squares = np.maximum(gaps - 2 * centres @ groups.points.T, 0) + groups.spreads**2
    spreads = np.exp((overlaps * np.log(squares)).sum(axis=1) / 2)
    sizes = np.maximum(sizes, EMPTIEST * sizes.mean())
    return Groups(centres, sizes, spreads, overlaps**2 @ groups.doubts)


def reassigned(centres: Groups, variances: Floats, hope: float, rng: np.random.Generator) -> Groups:
    """Where two centres do the work of one, one of them goes to split the costliest cell."""
    for _ in range(1 + len(centres) // CENTRES_PER_MOVE if len(centres) > 2 else 0):
        fewer, loss = _one_fewer(centres, hope)
        gains = SPLIT_GAIN * fewer.sizes * fewer.spreads**2 / within_rank(variances, fewer)
        gains[-1] = 0  # the pair that was just joined
        if gains.max() <= loss:
            break
        centres = divided(fewer, 1 + (np.arange(len(fewer)) == gains.argmax()), variances, rng)
    return centres


def reduced(centres: Groups, k: int) -> Groups:
    """Only k of them."""
    while len(centres) > k:
        centres, _ = _one_fewer(centres, hope=1)
    return centres


def absorbing(centres: Groups, others: Groups) -> Groups:
    """Each of the others gives its rows to the nearest centre.

    A centre that was left believing itself small would overshoot when those rows came back.
    """
    both = joined(centres, others)
    owners = np.concatenate([np.arange(len(centres)), nearest(others.points, centres.points)])
    return _pooled(both, np.arange(len(centres))[:, None] == owners)


def _pooled(groups: Groups, members: Bools) -> Groups:
    """One group for each row of `members`."""
    sizes = members @ groups.sizes
    shares = members * groups.sizes / sizes[:, None]
    return Groups(shares @ groups.points, sizes, shares @ groups.spreads, shares**2 @ groups.doubts)


def _one_fewer(centres: Groups, hope: float) -> tuple[Groups, float]:
    """With the cheapest pair joined and put last, and what that costs.

    With a `hope` of 1, a doubtful centre counts as far off as it may yet turn out to be.
    """
    costs = merging_costs(centres.points, centres.sizes, hope * centres.doubts.sum(axis=1))
    in_pair = np.isin(np.arange(len(centres)), np.unravel_index(costs.argmin(), costs.shape))
    one = _pooled(centres, in_pair[None])
    return joined(centres[~in_pair], one), float(costs.min())


def _blob_rows(centres: int) -> int:
    return max(BLOB_ROWS, BLOB_ROWS_PER_CENTRE * centres)
