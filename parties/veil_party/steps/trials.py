"""Candidates for a small cluster compete with the centres, in steps that count closely.

A long tail can feign a distant cluster. So the more a centre is worth, the warier the trial is:
it counts more closely, and in the end holds a candidate's errors against it.
"""

from dataclasses import dataclass, replace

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
FIRST_BAR, SECOND_BAR, LAST_BAR = 1 / 30, 1 / 10, 2 / 3
SIZE_STRAY = 0.4  # how far a real cluster's count may fall short of its first estimate
HOPE = 0.8  # the part of a candidate's error that later steps will mend
LEAST_CHANCE = 1e-6

HIGH_STAKE = 0.15  # of the whole cost; the trial is fully wary of giving up such a centre
WARY_COUNT_WEIGHT, WARY_HOPE = 2.0, -2.0


@dataclass(frozen=True)
class _Claims:
    """For the centres and then the candidates: their sizes and odds before the trial."""

    sizes: Floats
    log_odds: Floats

    def __getitem__(self, chosen: Bools) -> "_Claims":
        return _Claims(self.sizes[chosen], self.log_odds[chosen])

    def weighed(self, groups: Groups, counts: Floats, noise: float) -> Groups:
        """The groups, discounted by what the counts say of each claim."""
        shortfalls = np.minimum(counts - self.sizes, 0)
        if_real = log_density(shortfalls, noise**2 + (SIZE_STRAY * self.sizes) ** 2)
        if_empty = log_density(np.maximum(counts, 0), noise**2)
        return _discounted(groups, self.log_odds + (if_real - if_empty))


def after_trial(stepper: Stepper, centres: Groups, found: Candidates, available: float) -> Groups:
    """As many centres as before. Noise can feign a small centre too, so all are doubted alike."""
    k, share = len(centres), STEP_PART * available
    stake = _worth(centres) / float(centres.sizes @ centres.spreads**2)
    wariness = min(stake / HIGH_STAKE, 1.0)
    closer = wariness * (WARY_COUNT_WEIGHT - CHECKING.count_weight)
    stride = replace(CHECKING, count_weight=CHECKING.count_weight + closer)

    enters = _promising(joined(centres, _discounted(found.groups, found.log_odds)), k, FIRST_BAR)
    if enters.sum() == k:
        return centres
    groups = joined(centres, found.groups)
    claims = _Claims(groups.sizes, np.concatenate([np.zeros(k), found.log_odds]))[enters]
    first = stepper.step(groups[enters], stride, share)

    likely = claims.weighed(first.groups, first.counts, first.count_noise)
    stays = _promising(likely, k, SECOND_BAR)
    groups = absorbing(first.groups[stays], likely[~stays])
    if len(groups) == k:
        return groups
    second = stepper.step(groups, stride, share)

    counts, noise = (first.counts[stays] + second.counts) / 2, second.count_noise / 2**0.5
    likely = claims[stays].weighed(second.groups, counts, noise)
    return _winners(likely, counts - noise, k, wariness)


def _winners(likely: Groups, least_sizes: Floats, k: int, wariness: float) -> Groups:
    doubted = likely.sizes - np.clip(least_sizes, 0, likely.sizes)
    doubted[:k] = 0
    sure = replace(likely, sizes=likely.sizes - wariness * doubted)
    stays = _promising(sure, k, LAST_BAR, HOPE + wariness**2 * (WARY_HOPE - HOPE))
    return reduced(absorbing(likely[stays], likely[~stays]), k)


def _worth(centres: Groups) -> float:
    """What giving up the least needed one costs."""
    return float(merging_costs(centres.points, centres.sizes).min())


def _discounted(groups: Groups, log_odds: Floats) -> Groups:
    """With each size times the chance that the group is real."""
    chances = np.exp(-np.logaddexp(0, -log_odds))
    return replace(groups, sizes=groups.sizes * np.maximum(chances, LEAST_CHANCE))


def _promising(groups: Groups, k: int, bar: float, hope: float = HOPE) -> Bools:
    """The first k, and others that would save `bar` times the worth of one of those."""
    is_centre = np.arange(len(groups)) < k
    centres = groups[is_centre]
    gaps = groups.points - centres.points[nearest(groups.points, centres.points)]
    savings = groups.sizes * (gaps**2 + hope * groups.doubts).sum(axis=1)
    return np.asarray(is_centre | (savings > bar * _worth(centres)))
