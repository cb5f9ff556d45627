"""A search for small, distant clusters, which tightly clipped steps would never feel."""

import math
from dataclasses import replace

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.kernel import nearest
from veil_core.swaps import merging_costs
from veil_party.budget import Budget
from veil_party.estimation.estimates import likely_counts
from veil_party.gate.queries import LOG_RANGE, CellOffsets, side_weight
from veil_party.steps.groups import GROWING
from veil_party.steps.lloyd import Groups, Stepper, joined, within_rank

SMALL_CLUSTER = 0.01  # of the rows
MOST_CLUSTERS = 15  # among more, such a cluster is not small, and the groups show it
SIGNAL = 5.5  # such a cluster's size over the noise, at which it can be told from chance
LEAST_SHARE, MOST_PART = 0.01, 0.3
# A Gaussian has about one row in a hundred beyond 1 + this / √rank spreads.
FAR = 2.0
USUAL_DISTANCE, DISTANCE_STRAY = 1.5, 0.5  # of strays, in units of the least, and of its log
COUNT_WEIGHT, DISTANCE_WEIGHT = 0.4, 0.35
CENTRES_PER_FIND = 5
LEAD_MARGIN, RUNG_MARGIN = 2.0, 3.2  # in deviations of the noise
RANGING_PART = 0.75  # of the search's share
RUNGS, RUNG_SPREAD = 7, 0.35
COUNTING = replace(GROWING, count_weight=10)
LOW_STAKE, MOST_CAUTION = 0.11, 4.0  # a share of the whole cost, and a factor on the loss
OUTLIER_DOUBT = 0.25  # of its squared distance


def search_share(budget: Budget, rows: float, k: int, available: float) -> float:
    """What the search needs, or 0 if it cannot have even half of that."""
    needed = (SIGNAL * budget.noise(1) / (SMALL_CLUSTER * rows)) ** 2
    share = min(max(needed, LEAST_SHARE), MOST_PART * available)
    return share if share >= needed / 2 and 1 < k <= MOST_CLUSTERS else 0.0


def find_candidates(
    stepper: Stepper, centres: Groups, groups: Groups, share: float, farthest: float
) -> Groups:
    """A few places where a small cluster may lie. Further steps must tell.

    It spends `share`, and more if it has a lead. No row lies beyond `farthest` from the origin.
    """
    strays, clear = _strays(stepper, centres, share)
    best = np.argsort(-strays.sizes * centres.spreads)[: 1 + len(centres) // CENTRES_PER_FIND]
    candidates = joined(strays[best], _outlying(groups, centres))
    if clear[best[0]]:
        ladder = _ladder(centres.points[best[0]], strays[best[:1]], farthest)
        known = joined(centres, candidates)
        candidates = joined(candidates, _occupied(stepper, known, ladder, RANGING_PART * share))
    return candidates


def promising(centres: Groups, candidates: Groups, optimism: float = 1.0) -> Bools:
    """Which candidates would save more than giving up a centre costs.

    Noise can feign a candidate, so the more is at stake, the more it must promise.
    """
    loss = merging_costs(centres.points, centres.sizes).min()
    stake = loss / (centres.sizes @ centres.spreads**2)
    gaps = candidates.points - centres.points[nearest(candidates.points, centres.points)]
    savings = candidates.sizes * (gaps**2 + candidates.doubts).sum(axis=1)
    caution = min(1 + (stake / LOW_STAKE) ** 2, MOST_CAUTION)
    return np.asarray(optimism * savings > caution * loss)


def _ladder(centre: Floats, stray: Groups, farthest: float) -> Groups:
    """Places ever farther along the line from a centre through its strays."""
    offsets = np.outer(2.0 ** np.arange(1, RUNGS + 1), stray.points[0] - centre)
    spreads = np.hypot(RUNG_SPREAD * np.linalg.norm(offsets, axis=1), stray.spreads)
    doubts = np.outer(spreads**2, np.full(len(centre), 1 / len(centre)))
    rungs = Groups(centre + offsets, np.repeat(stray.sizes, RUNGS), spreads, doubts)
    return rungs[np.linalg.norm(rungs.points, axis=1) < farthest]


def _occupied(stepper: Stepper, known: Groups, rungs: Groups, share: float) -> Groups:
    """The rungs that rows are clearly nearest to. Clipped offsets cannot tell how far rows are."""
    if not len(rungs):
        return rungs
    step = stepper.step(joined(known, rungs), COUNTING, share)
    counts = step.counts[len(known) :]
    return replace(rungs, sizes=counts)[counts > RUNG_MARGIN * step.count_noise]


def _outlying(groups: Groups, centres: Groups) -> Groups:
    """The group that lies farthest from its centre. Shrinking has left it short of its rows."""
    cells = nearest(groups.points, centres.points)
    squares = ((groups.points - centres.points[cells]) ** 2).mean(axis=1)
    groups = replace(groups, doubts=groups.doubts + OUTLIER_DOUBT * squares[:, None])
    return groups[np.argmax(squares / centres.spreads[cells] ** 2, keepdims=True)]


def _strays(stepper: Stepper, centres: Groups, share: float) -> tuple[Groups, Bools]:
    """For each cell, the place that its distant rows point to, and whether they clearly do."""
    width = len(stepper.variances)
    least = centres.spreads * (1 + FAR / math.sqrt(within_rank(stepper.variances, centres)))
    query = CellOffsets(
        frame=stepper.frame,
        prototypes=centres.points,
        radii=least,
        spreads=least * USUAL_DISTANCE,
        count_weight=COUNT_WEIGHT,
        distance_weight=side_weight(DISTANCE_WEIGHT, width),
        far_only=True,
    )
    answer = stepper.budget.ask(stepper.slot, query, share)
    sums, noise = answer.sums * query.length, answer.noise * query.length
    directions, counts = sums[:, :-2], sums[:, -2] / COUNT_WEIGHT
    lengths = np.linalg.norm(directions, axis=1)

    # Strays that lie together show in the count and in the length of their directions' sum.
    aligned = np.sqrt(np.maximum(lengths**2 - width * noise**2, 0))
    seen = np.minimum((counts + aligned) / 2, lengths)
    sizes = likely_counts(seen, noise, SMALL_CLUSTER * centres.sizes.sum(), 1)
    per_log = LOG_RANGE / query.distance_weight / np.maximum(sizes, counts)
    trust = DISTANCE_STRAY**2 / (DISTANCE_STRAY**2 + (noise * per_log) ** 2)
    growth = np.clip(trust * sums[:, -1] * per_log, -math.log(USUAL_DISTANCE), LOG_RANGE)
    distances = query.spreads * np.exp(growth)

    cosines = sizes / np.hypot(sizes, noise * math.sqrt(width))
    moves = directions * (distances * cosines / np.maximum(lengths, 1e-12))[:, None]
    square_errors = distances**2 * (1 - cosines**2 + DISTANCE_STRAY**2 / 2)
    found = replace(
        centres,
        points=centres.points + moves,
        sizes=sizes,
        spreads=np.sqrt(centres.spreads**2 + square_errors),
        doubts=np.repeat(square_errors[:, None] / width, width, axis=1),
    )
    return found, aligned**2 > LEAD_MARGIN * math.sqrt(2 * width) * noise**2
