"""Step 6 for the centres: find the best start, look for small clusters, then settle."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from veil_core.arrays import Floats
from veil_party.estimation.estimates import effective_rank, left_by_clipping
from veil_party.steps.groups import MOST_ROUNDS, rounds_for
from veil_party.steps.lloyd import Groups, Step, Stepper, Stride, joined
from veil_party.steps.merge import absorbing, best_centres, merged, reassigned, reduced
from veil_party.steps.strays import find_candidates, promising, search_share

APPROACHING = Stride(
    radius=0.43, count_weight=0.27, distance_weight=0.42, drift=0.22, memory=0.9, size_firmness=10
)
SETTLING_DRIFT = 0.08  # after the first step
LAST_DISTANCE_WEIGHT = 0.17  # no later step needs the spreads
LEAST_SIGNAL = 2.5  # a cluster's size over the noise in its sums, below which one round is best
# Candidates for a small cluster are uncertain of their size, so these steps count more closely.
CHECKING = replace(APPROACHING, count_weight=0.5, size_firmness=3)
CHECKING_PARTS = (0.25, 0.25)
FIRST_OPTIMISM = 6.0  # before it is checked, a candidate lies short of its rows
FEWEST_AFTER_SEARCH = 3
MEAN_BIAS = 0.02  # clipping leaves this much of the variance as squared error in the mean


def refine_centres(
    stepper: Stepper,
    share: float,
    groups: Groups,
    start: Floats,
    farthest: float,
    rng: np.random.Generator,
) -> tuple[Floats, Step]:
    """The best centres to be had, and the last step. No row lies beyond `farthest`."""
    budget, variances, k = stepper.budget, stepper.variances, len(start)
    reserved = budget.left - share
    centres = merged(groups, best_centres(groups, start, variances, rng), variances, rng)
    most_rounds = MOST_ROUNDS
    if searching := search_share(budget, centres.sizes.sum(), k, share):
        candidates = find_candidates(stepper, centres, groups, searching, farthest)
        if candidates := candidates[promising(centres, candidates, FIRST_OPTIMISM)]:
            centres = _checked(stepper, centres, candidates, budget.left - reserved)
        share = budget.left - reserved
        # A small cluster's centre learns nothing from many faint steps.
        faintest = centres.sizes.min() / budget.noise(share) / LEAST_SIGNAL
        most_rounds = max(FEWEST_AFTER_SEARCH, int(faintest**2 / len(variances)))
    rounds = min(_rounds(stepper, centres, share), most_rounds)
    return _settle(stepper, centres, share, rounds, lambda each: reassigned(each, variances, rng))


def follow_centres(
    stepper: Stepper, share: float, groups: Groups, start: Floats, rng: np.random.Generator
) -> tuple[Floats, Step]:
    """Lloyd steps alone, so that an earlier model's clusters stay the same clusters."""
    centres = merged(groups, start, stepper.variances, rng)
    return _settle(stepper, centres, share, _rounds(stepper, centres, share), lambda each: each)


def _checked(stepper: Stepper, centres: Groups, candidates: Groups, available: float) -> Groups:
    """As many centres as before. A candidate that proves itself replaces the least needed."""
    k, together = len(centres), joined(centres, candidates)
    for part in CHECKING_PARTS:
        together = stepper.step(together, CHECKING, part * available).groups
    is_centre = np.arange(len(together)) < k
    centres, candidates = together[is_centre], together[~is_centre]
    proven = promising(centres, candidates)
    return reduced(joined(absorbing(centres, candidates[~proven]), candidates[proven]), k)


def _rounds(stepper: Stepper, centres: Groups, share: float) -> int:
    signal = centres.sizes.mean() / stepper.budget.noise(share) / LEAST_SIGNAL
    return rounds_for(signal / math.sqrt(effective_rank(np.sqrt(stepper.variances))))


def _settle(
    stepper: Stepper,
    centres: Groups,
    share: float,
    rounds: int,
    between_steps: Callable[[Groups], Groups],
) -> tuple[Floats, Step]:
    weights = np.arange(1, rounds + 1)  # later steps settle the result, so they get more
    *earlier, last_share = share * weights / weights.sum()
    stride = APPROACHING
    for step_share in earlier:
        centres = between_steps(stepper.step(centres, stride, step_share).groups)
        stride = replace(stride, drift=SETTLING_DRIFT)
    last = stepper.step(centres, replace(stride, distance_weight=LAST_DISTANCE_WEIGHT), last_share)
    return _balanced(stepper, last), last


def _balanced(stepper: Stepper, step: Step) -> Floats:
    """The centres must average to the survey's mean, so the doubtful ones give way."""
    centres, rows = step.groups, step.groups.sizes.sum()
    shares = centres.sizes / rows
    off = shares @ centres.points
    share_doubts = 1 / ((rows / step.count_noise) ** 2 + APPROACHING.size_firmness / shares**2)
    # The survey clipped its rows, so its mean hardly felt a distant cluster.
    spread, distances = math.sqrt(stepper.variances.sum()), np.linalg.norm(centres.points, axis=1)
    unfelt = shares * (1 - left_by_clipping(spread, distances))
    doubt = stepper.origin_doubt + MEAN_BIAS * stepper.variances + shares**2 @ centres.doubts
    doubt = doubt + (share_doubts + unfelt**2) @ (centres.points - off) ** 2
    return np.asarray(centres.points - shares[:, None] * centres.doubts * off / doubt)
