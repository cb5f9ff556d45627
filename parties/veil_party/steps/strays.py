"""A search for small, distant clusters, which tightly clipped steps would never feel."""

import math
from dataclasses import replace

import numpy as np

from veil_core.kernel import nearest
from veil_party.estimation.estimates import likely_counts
from veil_party.gate.queries import LOG_RANGE, CellOffsets, side_weight
from veil_party.steps.lloyd import Groups, Stepper, joined, within_rank

SMALL_CLUSTER = 0.01  # of the rows
SIGNAL = 5.5  # such a cluster's size over the noise, at which it can be told from chance
LEAST_SHARE, MOST_PART = 0.01, 0.3
# A Gaussian has about one row in a hundred beyond 1 + this / √rank spreads.
FAR = 2.0
USUAL_DISTANCE, DISTANCE_STRAY = 1.5, 0.4  # of strays, in units of the least, and of its log
COUNT_WEIGHT, DISTANCE_WEIGHT = 0.5, 0.25
CENTRES_PER_FIND = 5
OUTLIER_DOUBT = 0.25  # of its squared distance


def search_share(stepper: Stepper, rows: float, available: float) -> float:
    """What the search needs, or 0 if it cannot have even half of that."""
    needed = (SIGNAL * stepper.budget.noise(1) / (SMALL_CLUSTER * rows)) ** 2
    share = min(max(needed, LEAST_SHARE), MOST_PART * available)
    return share if share >= needed / 2 else 0.0


def with_candidates(stepper: Stepper, centres: Groups, groups: Groups, share: float) -> Groups:
    """The centres, and a few places where a small cluster may lie. A further step must tell."""
    count = 1 + len(centres) // CENTRES_PER_FIND
    strays = _strays(stepper, centres, share)
    return joined(joined(centres, strays[np.arange(count)]), _outlying(groups, centres))


def _outlying(groups: Groups, centres: Groups) -> Groups:
    """The group that lies farthest from its centre. Shrinking has left it short of its rows."""
    cells = nearest(groups.points, centres.points)
    squares = ((groups.points - centres.points[cells]) ** 2).mean(axis=1)
    groups = replace(groups, doubts=groups.doubts + OUTLIER_DOUBT * squares[:, None])
    return groups[np.argmax(squares / centres.spreads[cells] ** 2, keepdims=True)]


def _strays(stepper: Stepper, centres: Groups, share: float) -> Groups:
    """For each cell, the place that its distant rows point to. The weightiest comes first."""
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
    return found[np.argsort(-sizes * least)]
