"""Step 6 for the centres: find the best start, look for small clusters, then settle."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from veil_core.arrays import Floats
from veil_party.estimation.estimates import effective_rank, left_by_clipping
from veil_party.steps.groups import MOST_ROUNDS, rounds_for
from veil_party.steps.lloyd import Groups, Step, Stepper, Stride
from veil_party.steps.merge import best_centres, merged, reassigned
from veil_party.steps.strays import find_candidates, search_share
from veil_party.steps.trials import after_trial

APPROACHING = Stride(
    radius=0.34,
    move_power=0.55,
    count_weight=0.27,
    distance_weight=0.42,
    drift=0.22,
    memory=0.9,
    size_firmness=10,
)
SETTLING_DRIFT = 0.05  # after the first step
LAST_DISTANCE_WEIGHT = 0.17  # no later step needs the spreads
LEAST_SIGNAL = 2.3  # a cluster's size over the noise in its sums, below which one round is best
FENCING_PART = 0.08  # the search needs to know how wide each cluster is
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
        centres = stepper.step(centres, APPROACHING, FENCING_PART * share).groups
        found = find_candidates(stepper, centres, searching, farthest)
        centres = after_trial(stepper, centres, found, budget.left - reserved)
        share = budget.left - reserved
        # A small cluster's centre learns nothing from many faint steps.
        faintest = centres.sizes.min() / budget.noise(share) / LEAST_SIGNAL
        most_rounds = max(FEWEST_AFTER_SEARCH, int(faintest**2 / len(variances)))
    rounds = min(_rounds(stepper, centres, share), most_rounds)
    hope = 1 if searching else 0  # a small cluster's centre still lies short of its rows
    return _settle(
        stepper, centres, share, rounds, lambda each: reassigned(each, variances, hope, rng)
    )


def follow_centres(
    stepper: Stepper, share: float, groups: Groups, start: Floats, rng: np.random.Generator
) -> tuple[Floats, Step]:
    """Lloyd steps alone, so that an earlier model's clusters stay the same clusters."""
    centres = merged(groups, start, stepper.variances, rng)
    return _settle(stepper, centres, share, _rounds(stepper, centres, share), lambda each: each)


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
