"""A search for small, distant clusters, which tightly clipped steps would never feel.

Rows far from every centre give their bearings. Those of scattered rows cancel; a cluster's add up.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.kernel import nearest
from veil_party.budget import Budget
from veil_party.estimation.estimates import normalised, rare_distance
from veil_party.gate.queries import Bearings
from veil_party.steps.lloyd import Groups, Stepper, joined, move_shares, within_rank
from veil_party.steps.merge import reduced

SMALL_CLUSTER = 0.01  # of the rows
MOST_CLUSTERS = 15  # among more, such a cluster is not small, and the groups show it
# Such a cluster's size over the noise: what the search asks for, and the least that it can use.
SIGNAL, LEAST_SIGNAL = 6.5, 3.9
LEAST_SHARE, MOST_PART = 0.01, 0.36

FENCE_DEVIATIONS, FENCE_ROOM = 2.6, 1.05  # leaves out about one row in 500 of a Gaussian
RINGS, INNER_RING = 4, 2.0  # in spreads
OUTER_RING = 0.7  # of the farthest that a row can be
RING_RATIOS = (1.4, 2.5)  # the least and the most, from one ring to the next
PLACES = np.linspace(0, RINGS - 1, 4 * RINGS - 3)  # the distances tried, counted in rings

# Before the search: the odds of any small cluster, and of its size in units of SMALL_CLUSTER.
PRIOR_ODDS = 0.5
SIZES, SIZE_CHANCES = np.array([0.5, 1, 2, 4]), np.array([2, 4, 2, 1]) / 9
BEARING_POWER = 0.3  # a small cluster hardly shows in the variances, so it may lie along any axis
FINDS = 2


@dataclass(frozen=True)
class Candidates:
    """Places where a small cluster may lie. Further steps must tell."""

    groups: Groups
    log_odds: Floats


def small_clusters_show(budget: Budget, rows: float, k: int) -> bool:
    """Whether the noise is weak enough to pursue them. Later steps may still leave too little."""
    return search_share(budget, rows, k, budget.left) > 0


def search_share(budget: Budget, rows: float, k: int, available: float) -> float:
    """The share for the search, or 0 if noise would hide what it looks for."""
    faintness = (budget.noise(1) / (SMALL_CLUSTER * rows)) ** 2
    share = min(max(SIGNAL**2 * faintness, LEAST_SHARE), MOST_PART * available)
    return share if share >= LEAST_SIGNAL**2 * faintness and 1 < k <= MOST_CLUSTERS else 0.0


def find_candidates(stepper: Stepper, centres: Groups, share: float, farthest: float) -> Candidates:
    """Spend `share`. No row lies beyond `farthest` from the origin."""
    spread = math.sqrt(centres.mean_square_spread)
    reach = rare_distance(within_rank(stepper.variances, centres), FENCE_DEVIATIONS)
    ratio = (OUTER_RING * farthest / INNER_RING / spread) ** (1 / (RINGS - 1))
    query = Bearings(
        frame=stepper.frame,
        centres=centres.points,
        fences=FENCE_ROOM * reach * centres.spreads,
        lookouts=_lookouts(centres),
        rings=INNER_RING * spread * np.clip(ratio, *RING_RATIOS) ** np.arange(RINGS),
    )
    answer = stepper.budget.ask(stepper.slot, query, share)
    shares = move_shares(stepper.variances, BEARING_POWER)
    sizes = SIZES * SMALL_CLUSTER * centres.sizes.sum()
    views = [
        _View.of(sums.reshape(RINGS, -1), answer.noise, query.rings, spread, sizes, shares)
        for sums in answer.sums
    ]
    log_odds = np.array([view.evidence for view in views])
    log_odds += math.log(PRIOR_ODDS / len(views) / RINGS)

    found: list[Groups] = []
    found_odds: list[float] = []
    while len(found) < FINDS and np.isfinite(log_odds).any():
        cell, place = np.unravel_index(log_odds.argmax(), log_odds.shape)
        same_find = np.isfinite(log_odds[cell]) & (np.abs(PLACES - PLACES[place]) <= 1)
        move, size, error = views[cell].cluster(same_find)
        point, distance = query.lookouts[cell] + move, math.sqrt(spread**2 + error)
        found.append(Groups(*(np.array([x]) for x in (point, size, distance, error * shares))))
        found_odds.append(log_odds[cell, place])
        log_odds[cell, same_find] = -np.inf
    return Candidates(reduce(joined, found), np.array(found_odds))


def _lookouts(centres: Groups) -> Floats:
    """The fewest points that are as near to the centres as those are to each other.

    With many columns that is one point. A cluster that lay between two would be halved.
    """
    gaps = np.linalg.norm(centres.points[:, None] - centres.points, axis=2)
    sight = np.median(np.sort(gaps)[:, 1])
    alike = replace(centres, sizes=np.ones(len(centres)))
    for count in range(1, len(centres)):
        points = reduced(alike, count).points
        misses = centres.points - points[nearest(centres.points, points)]
        if (misses**2).sum(axis=1).mean() < sight**2:
            return points
    return centres.points


@dataclass(frozen=True)
class _View:
    """What one lookout's sums say, for a cluster at each of PLACES (axis 0) and SIZES (axis 1)."""

    distances: Floats
    fits: Floats  # the log of the size's chance times the likelihood, over that of no cluster
    directions: Floats  # the expected unit vector, which is shorter the less it is known
    sizes: Floats

    @classmethod
    def of(
        cls, sums: Floats, noise: float, rings: Floats, spread: float, sizes: Floats, shares: Floats
    ) -> "_View":
        filing = np.cos(np.clip(PLACES[:, None] - np.arange(RINGS), -1, 1) * np.pi / 2)
        seen = (filing @ sums)[:, None]
        radii = np.interp(PLACES, np.arange(RINGS), rings)
        agreement = np.sqrt(1 - (spread / radii) ** 2)  # of the rows' bearings with their centre's
        signals = np.outer(agreement, sizes)[:, :, None] ** 2 * shares
        trust = signals / (signals + noise**2)
        fits = (trust * (seen / noise) ** 2 - np.log1p(signals / noise**2)).sum(axis=2) / 2
        lengths = np.sqrt(((trust * seen) ** 2 + trust * noise**2).sum(axis=2))
        return cls(
            distances=radii * agreement,
            fits=fits + np.log(SIZE_CHANCES),
            directions=trust * seen / lengths[:, :, None],
            sizes=lengths / agreement[:, None],
        )

    @property
    def evidence(self) -> Floats:
        return np.asarray(np.logaddexp.reduce(self.fits, axis=1))

    def cluster(self, places: Bools) -> tuple[Floats, float, float]:
        """If one lies at those places: its offset, its size and the offset's squared error."""
        chances = normalised(np.where(places[:, None], self.fits, -np.inf))
        move = np.einsum("ps,p,psw->w", chances, self.distances, self.directions)
        error = chances.sum(axis=1) @ self.distances**2 - move @ move
        return move, float((chances * self.sizes).sum()), max(float(error), 0.0)
