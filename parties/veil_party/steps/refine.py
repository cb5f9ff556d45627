"""Step 6: noisy Lloyd steps on the original columns improve the centres and the map."""

import math
from dataclasses import dataclass, replace

import numpy as np

from veil_core import som
from veil_core.arrays import Floats
from veil_core.findings import Cloud
from veil_core.job_messages import Partition
from veil_core.kernel import LocalRows, nearest
from veil_core.kmeans import kmeans
from veil_core.pairing import best_pairs
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.estimation.estimates import effective_rank
from veil_party.steps.basis import Space
from veil_party.steps.groups import GROWING, KEEPING_MARGIN, grow, plan_growth, rounds_for, split
from veil_party.steps.lloyd import RMS_PER_SPREAD, Groups, Step, Stepper, Stride, move_shares
from veil_party.steps.merge import best_centres, blobs, merged, reassigned, reduced
from veil_party.steps.strays import search_share, with_candidates

REGROWING_PART, MOST_REGROWING_ROUNDS = 0.32, 3
# When the centres share the budget with a map: one whose cells stand out from the noise, or not.
MAP_PART, FAINT_MAP_PART = 0.3, 0.03
MEAN_BIAS = 0.02  # clipping leaves this much of the variance as squared error in the mean
UNSENT_DOUBT = 0.1  # the part of an unsent component's variance that lies between the groups

APPROACHING = Stride(
    radius=0.43, count_weight=0.27, distance_weight=0.42, drift=0.22, memory=0.9, size_firmness=10
)
CHECKING, CHECKING_PART = replace(APPROACHING, count_weight=0.6, size_firmness=2), 0.3
SETTLING_DRIFT = 0.08
LAST_DISTANCE_WEIGHT = 0.17  # no later step needs the spreads
LEAST_SIGNAL = 2.5

MAPPING = replace(GROWING, count_weight=0.4, distance_weight=0.2, drift=0.2)
MAP_WIDTHS = (0.55, 0.42, 0.33)  # of the neighbourhood: on the groups, then in the two noisy steps
MAP_EPOCHS = 5
ROWS_PER_UNIT = 20


@dataclass(frozen=True)
class Refined:
    """Prototypes on all the axes of the space."""

    prototypes: Floats
    noise: Floats  # for each prototype, the standard deviation of each coordinate
    sizes: Floats
    size_noise: float


@dataclass(frozen=True)
class Refinement:
    start: Floats  # the coordinator's centres, each in the place of the nearest refined one
    centres: Refined
    map: Refined | None


def refine(
    study: Study,
    budget: Budget,
    space: Space,
    cloud: Cloud,
    start: Partition,
    start_map: Partition | None,
    rng: np.random.Generator,
) -> Refinement:
    """Spend all that is left. Masked rows are not refined."""
    result = unrefined(space, cloud, start, start_map)
    if study.privacy.masking == "rows":
        return result
    stepper = Stepper(budget, "refinement", space.frame, space.variances, space.mean_doubt)
    groups = _on_all_axes(space, cloud)
    if study.privacy.masking == "groups" and len(study.roster) > 1:
        groups = _regrown(stepper, groups, len(result.start), rng)
    if "kmeans" in study.clustering.algorithms:
        share = budget.left * (1 - _map_part(budget, groups, start_map))
        centres = _refine_centres(stepper, share, groups, result.start, not study.previous, rng)
        order = best_pairs(centres.prototypes @ result.start.T)
        result = replace(result, start=result.start[order], centres=centres)
        groups = _aligned(groups, centres.prototypes)
    if result.map:
        units = _refine_map(stepper, groups, result.map.prototypes, study.clustering.som, rng)
        result = replace(result, map=units)
    return result


def unrefined(
    space: Space, cloud: Cloud, start: Partition, start_map: Partition | None
) -> Refinement:
    """For studies that have no step 6."""
    units = _unrefined(space, cloud, start_map) if start_map else None
    return Refinement(space.padded(start.centres), _unrefined(space, cloud, start), units)


def _unrefined(space: Space, cloud: Cloud, start: Partition) -> Refined:
    """The coordinator's prototypes as they are. Each averages the noise of its points."""
    noise = np.average(cloud.noise, weights=cloud.weights) / np.sqrt(np.maximum(start.sizes, 1))
    return Refined(space.padded(start.centres), noise, start.sizes, 0.0)


def _on_all_axes(space: Space, cloud: Cloud) -> Groups:
    sent, unsent = np.split(space.variances, [space.sent])
    priors = GROWING.drift * np.outer(cloud.spreads**2, move_shares(sent))
    noises = cloud.noise[:, None] ** 2
    unseen = np.tile(UNSENT_DOUBT * unsent, (len(priors), 1))
    doubts = np.hstack([priors * noises / (priors + noises), unseen])
    spreads = np.sqrt(cloud.spreads**2 + unsent.sum()) / RMS_PER_SPREAD
    return Groups(space.padded(cloud.points), cloud.weights, spreads, doubts)


def _map_part(budget: Budget, groups: Groups, start_map: Partition | None) -> float:
    if not start_map:
        return 0.0
    unit_size = groups.sizes.sum() / len(start_map.centres)
    return MAP_PART if unit_size > budget.noise(MAP_PART * budget.left) else FAINT_MAP_PART


def _aligned(groups: Groups, centres: Floats) -> Groups:
    """The groups of each cluster, moved together until their mean is its refined centre."""
    clusters = nearest(groups.points, centres)
    sums = np.zeros(centres.shape)
    np.add.at(sums, clusters, groups.points * groups.sizes[:, None])
    means = sums[clusters] / np.bincount(clusters, groups.sizes)[clusters, None]
    return replace(groups, points=groups.points + centres[clusters] - means)


def _regrown(stepper: Stepper, groups: Groups, k: int, rng: np.random.Generator) -> Groups:
    """Grow on with shared sums, which show clusters that are too small for any one site to see."""
    budget, variances = stepper.budget, stepper.variances
    share = REGROWING_PART * budget.left
    rows, noise = groups.sizes.sum(), budget.noise(share)
    plan = plan_growth(variances, rows, k, noise, MOST_REGROWING_ROUNDS)
    if plan.rounds == 1:
        return groups
    if len(groups) > plan.groups:
        fit = kmeans(groups.points, plan.groups, rng, groups.sizes, restarts=1)
        groups = merged(groups, fit.centres, variances, rng)
    last = grow(stepper, split(groups, plan, variances, rng), plan, share, rng)
    return last.groups[last.worth_keeping(k, KEEPING_MARGIN)]


def _refine_centres(
    stepper: Stepper,
    share: float,
    groups: Groups,
    start: Floats,
    may_leave_start: bool,
    rng: np.random.Generator,
) -> Refined:
    variances = stepper.variances
    if may_leave_start:
        start = best_centres(groups, start, variances, rng)
    centres = merged(groups, start, variances, rng)
    searching = search_share(stepper, centres.sizes.sum(), share) if may_leave_start else 0
    if searching:
        checking = CHECKING_PART * (share - searching)
        candidates = with_candidates(stepper, centres, groups, searching)
        centres = reduced(stepper.step(candidates, CHECKING, checking).groups, len(start))
        share -= searching + checking
    signal = centres.sizes.mean() / stepper.budget.noise(share)
    rounds = rounds_for(signal / math.sqrt(effective_rank(np.sqrt(variances))) / LEAST_SIGNAL)
    weights = np.arange(1, rounds + 1)  # later steps settle the result, so they get more
    *earlier, last_share = share * weights / weights.sum()
    stride = APPROACHING
    for step_share in earlier:
        centres = stepper.step(centres, stride, step_share).groups
        if may_leave_start:
            centres = reassigned(centres, variances, rng)
        stride = replace(stride, drift=SETTLING_DRIFT)
    last = stepper.step(centres, replace(stride, distance_weight=LAST_DISTANCE_WEIGHT), last_share)
    return _refined(_balanced(last, stepper), last, np.maximum(last.counts, 0))


def _refine_map(
    stepper: Stepper, groups: Groups, units: Floats, shape: som.Shape, rng: np.random.Generator
) -> Refined:
    variances, (first_width, *widths) = stepper.variances, MAP_WIDTHS
    points, weights, _ = blobs(groups, variances, ROWS_PER_UNIT * len(units), rng)
    imagined = LocalRows(points, weights)
    for _ in range(MAP_EPOCHS):
        sums = imagined.cell_sums(units)
        units = som.batch_step(units, sums.sums, sums.weights, shape, first_width)
    share = stepper.budget.left / len(widths)
    for width in widths:
        step = stepper.step(merged(groups, units, variances, rng), MAPPING, share)
        groups = step.groups
        sums_of_cells = groups.points * groups.sizes[:, None]
        units = som.batch_step(units, sums_of_cells, groups.sizes, shape, width)
    return _refined(units, step, np.where(step.counts > step.count_noise, step.counts, 0))


def _balanced(step: Step, stepper: Stepper) -> Floats:
    """The centres must average to the survey's mean, so the doubtful ones give way."""
    centres, shares = step.groups, step.groups.sizes / step.groups.sizes.sum()
    off = shares @ centres.points
    share_doubts = 1 / (
        (centres.sizes.sum() / step.count_noise) ** 2 + APPROACHING.size_firmness / shares**2
    )
    doubt = stepper.origin_doubt + MEAN_BIAS * stepper.variances
    doubt = doubt + shares**2 @ centres.doubts + share_doubts @ (centres.points - off) ** 2
    return np.asarray(centres.points - shares[:, None] * centres.doubts * off / doubt)


def _refined(prototypes: Floats, step: Step, sizes: Floats) -> Refined:
    return Refined(prototypes, step.noise, sizes, step.count_noise)
