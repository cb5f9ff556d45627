"""Candidates for a small cluster compete with the centres, in steps that count closely.

A long tail can feign a distant cluster. So the more a centre is worth, the warier the trial is:
it counts more closely, and in the end holds a candidate's errors against it.
"""

from dataclasses import replace

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.kernel import nearest
from veil_core.swaps import merging_costs
from veil_party.estimation.estimates import log_density
from veil_party.steps.lloyd import Groups, Stepper, Stride, joined
from veil_party.steps.merge import absorbing, reduced
from veil_party.steps.strays import Candidates

CHECKING = Stride(
    radius=0.43, count_weight=0.6, distance_weight=0.3, drift=0.22, memory=0.9, size_firmness=8
)
STEP_PART = 0.25
# The part of a centre's worth that a candidate must promise: before each step, and in the end.
BARS, LAST_BAR = (1 / 30, 1 / 10), 2 / 3
SIZE_STRAY = 0.4  # how far a real cluster's count may fall short of its first estimate
HOPE = 0.8  # the part of a candidate's error that later steps will mend
LEAST_CHANCE = 1e-6

HIGH_STAKE = 0.15  # of the whole cost; the trial is fully wary of giving up such a centre
WARY_COUNT_WEIGHT, WARY_HOPE = 2.0, -2.0


def after_trial(stepper: Stepper, centres: Groups, found: Candidates, available: float) -> Groups:
    """As many centres as before. Noise can feign a small centre too, so all are doubted alike."""
    k = len(centres)
    stake = _worth(centres) / float(centres.sizes @ centres.spreads**2)
    wariness = min(stake / HIGH_STAKE, 1.0)
    closer = wariness * (WARY_COUNT_WEIGHT - CHECKING.count_weight)
    stride = replace(CHECKING, count_weight=CHECKING.count_weight + closer)
    groups = joined(centres, found.groups)
    likely = joined(centres, _discounted(found.groups, found.log_odds))
    log_odds = np.concatenate([np.zeros(k), found.log_odds])
    expected, totals = groups.sizes, np.zeros(len(groups))
    for steps, bar in enumerate(BARS, 1):
        stays = _promising(likely, k, bar, HOPE)
        groups = absorbing(groups[stays], likely[~stays]) if steps > 1 else groups[stays]
        if len(groups) == k:
            return groups
        step = stepper.step(groups, stride, STEP_PART * available)
        groups, totals = step.groups, totals[stays] + step.counts
        log_odds, expected = log_odds[stays], expected[stays]
        counts, noise = totals / steps, step.count_noise / steps**0.5
        likely = _discounted(groups, log_odds + _evidence(counts, noise**2, expected))

    doubted = likely.sizes - np.clip(counts - noise, 0, likely.sizes)
    doubted[:k] = 0
    sure = replace(likely, sizes=likely.sizes - wariness * doubted)
    stays = _promising(sure, k, LAST_BAR, HOPE + wariness**2 * (WARY_HOPE - HOPE))
    return reduced(absorbing(likely[stays], likely[~stays]), k)


def _worth(centres: Groups) -> float:
    """What giving up the least needed one costs."""
    return float(merging_costs(centres.points, centres.sizes).min())


def _evidence(counts: Floats, variance: float, expected: Floats) -> Floats:
    """The log likelihood of counts if a cell has at least about its expected rows, against none."""
    if_real = log_density(np.minimum(counts - expected, 0), variance + (SIZE_STRAY * expected) ** 2)
    return if_real - log_density(np.maximum(counts, 0), variance)


def _discounted(groups: Groups, log_odds: Floats) -> Groups:
    """With each size times the chance that the group is real."""
    chances = np.exp(-np.logaddexp(0, -log_odds))
    return replace(groups, sizes=groups.sizes * np.maximum(chances, LEAST_CHANCE))


def _promising(groups: Groups, k: int, bar: float, hope: float) -> Bools:
    """The first k, and others that would save `bar` times the worth of one of those."""
    is_centre = np.arange(len(groups)) < k
    centres = groups[is_centre]
    gaps = groups.points - centres.points[nearest(groups.points, centres.points)]
    savings = groups.sizes * (gaps**2 + hope * groups.doubts).sum(axis=1)
    return np.asarray(is_centre | (savings > bar * _worth(centres)))
