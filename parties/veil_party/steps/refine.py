"""Step 6: noisy Lloyd steps on the original columns improve the centres and the map."""

from dataclasses import dataclass, replace

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Cloud
from veil_core.job_messages import Partition
from veil_core.kmeans import kmeans
from veil_core.pairing import best_pairs
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.steps.basis import Space
from veil_party.steps.groups import GROWING, KEEPING_MARGIN, grow, plan_growth, split
from veil_party.steps.lloyd import RMS_PER_SPREAD, Groups, Stepper, move_shares
from veil_party.steps.merge import merged
from veil_party.steps.refine_centres import follow_centres, refine_centres
from veil_party.steps.refine_map import aligned, refine_map
from veil_party.steps.strays import small_clusters_show

REGROWING_PART, MOST_REGROWING_ROUNDS = 0.35, 3
PART_BEFORE_SEARCH = 0.25  # regrowing's, when the search for small clusters may follow
# When the centres share the budget with a map: one whose cells stand out from the noise, or not.
MAP_PART, FAINT_MAP_PART = 0.3, 0.03
UNSENT_DOUBT = 0.1  # the part of an unsent component's variance that lies between the groups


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
    groups, k = _on_all_axes(space, cloud), len(result.start)
    pursuing = small_clusters_show(budget, groups.sizes.sum(), k)
    stepper = Stepper(
        budget, "refinement", space.frame, space.variances, space.mean_doubt, pursuing
    )
    if study.privacy.masking == "groups" and len(study.roster) > 1:
        groups = _regrown(stepper, groups, k, rng)
    if "kmeans" in study.clustering.algorithms:
        share = budget.left * (1 - _map_part(budget, groups, start_map))
        if study.previous:
            centres, last = follow_centres(stepper, share, groups, result.start, rng)
        else:
            farthest = _farthest(study, space)
            centres, last = refine_centres(stepper, share, groups, result.start, farthest, rng)
        refined = Refined(centres, last.noise, np.maximum(last.counts, 0), last.count_noise)
        start_in_order = result.start[best_pairs(centres @ result.start.T)]
        result = replace(result, start=start_in_order, centres=refined)
        groups = aligned(groups, centres)
    if result.map:
        units, last = refine_map(stepper, groups, result.map.prototypes, study.clustering.som, rng)
        hits = np.where(last.counts > last.count_noise, last.counts, 0)
        result = replace(result, map=Refined(units, last.noise, hits, last.count_noise))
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


def _farthest(study: Study, space: Space) -> float:
    """The greatest distance from the mean that the bounds allow a row."""
    corner = np.abs(np.array(study.encoding.box) - space.mean).max(axis=0)
    return float(np.linalg.norm(corner * space.scales))


def _map_part(budget: Budget, groups: Groups, start_map: Partition | None) -> float:
    if not start_map:
        return 0.0
    unit_size = groups.sizes.sum() / len(start_map.centres)
    return MAP_PART if unit_size > budget.noise(MAP_PART * budget.left) else FAINT_MAP_PART


def _regrown(stepper: Stepper, groups: Groups, k: int, rng: np.random.Generator) -> Groups:
    """Grow on with shared sums, which show clusters that are too small for any one site to see."""
    budget, variances = stepper.budget, stepper.variances
    share = (PART_BEFORE_SEARCH if stepper.pursuing else REGROWING_PART) * budget.left
    rows, noise = groups.sizes.sum(), budget.noise(share)
    plan = plan_growth(variances, rows, k, noise, MOST_REGROWING_ROUNDS)
    if plan.rounds == 1:
        return groups
    if len(groups) > plan.groups:
        fit = kmeans(groups.points, plan.groups, rng, groups.sizes, restarts=1)
        groups = merged(groups, fit.centres, variances, rng)
    last = grow(stepper, split(groups, plan, variances, rng), plan, share, rng)
    return last.groups[last.worth_keeping(k, KEEPING_MARGIN)]
