"""Step 6: a few noisy Lloyd steps on the original columns improve the centres and the map."""

import math
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Cloud
from veil_core.job_messages import Partition
from veil_core.kernel import LocalRows
from veil_core.som import batch_step
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.steps.basis import Space
from veil_party.steps.lloyd import expected_moves, measure_cells
from veil_party.steps.survey import Survey

CENTRES_PART = 0.7  # when a map shares the budget
MOST_ROUNDS = 6
COUNT_WEIGHT = 0.3
MAP_WIDTHS = (0.8, 0.6)  # of the neighbourhood in the map's two steps


@dataclass(frozen=True)
class Refined:
    """Prototypes on all the axes of the space."""

    prototypes: Floats
    noise: Floats  # for each prototype, the standard deviation of each coordinate
    sizes: Floats
    size_noise: float


@dataclass(frozen=True)
class Refinement:
    start: Floats  # the coordinator's centres
    centres: Refined
    map: Refined | None


def refine(
    study: Study,
    budget: Budget,
    survey: Survey,
    space: Space,
    cloud: Cloud,
    start: Partition,
    start_map: Partition | None,
) -> Refinement:
    """Spend all that is left. Masked rows are not refined."""
    centres = _unrefined(space, cloud, start)
    units = _unrefined(space, cloud, start_map) if start_map else None
    if study.privacy.masking != "rows":
        if "kmeans" in study.clustering.algorithms:
            share = budget.left * (CENTRES_PART if start_map else 1)
            centres = _refine_centres(budget, share, space, cloud, start, survey.rows)
        if start_map:
            units = _refine_map(budget, budget.left, space, cloud, start_map, study.clustering.som)
    return Refinement(space.padded(start.centres), centres, units)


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


def _refine_centres(
    budget: Budget, share: float, space: Space, cloud: Cloud, start: Partition, rows: float
) -> Refined:
    centres, spread = space.padded(start.centres), _spread_around(start.centres, space, cloud)
    k, width = centres.shape
    moves = expected_moves(space.variances)
    signal = rows / (k * math.sqrt(width))
    rounds = round(1.19 * math.log2(max(1, signal / (6 * budget.noise(share)))))
    steps = np.arange(1, np.clip(rounds, 1, MOST_ROUNDS) + 1)
    for step in steps:
        step_share = share * step / steps.sum()  # later steps settle the result, so they get more
        generosity = np.clip((signal / (8 * budget.noise(step_share))) ** 0.25, 0.9, 3)
        radius = 1.3 * spread * generosity
        cells = measure_cells(
            budget, "refinement", step_share, space.frame, centres, radius, COUNT_WEIGHT
        )
        centres = cells.moved(0.37 * spread**2 * moves / step)
        spread = cells.spread(spread, rows)
    return Refined(centres, cells.mean_noise, np.maximum(cells.counts, 0), cells.count_noise)


def _refine_map(
    budget: Budget,
    share: float,
    space: Space,
    cloud: Cloud,
    start: Partition,
    shape: tuple[int, int],
) -> Refined:
    units, spread = space.padded(start.centres), _spread_around(start.centres, space, cloud)
    moves = expected_moves(space.variances)
    for width in MAP_WIDTHS:
        cells = measure_cells(
            budget, "refinement", share / len(MAP_WIDTHS), space.frame, units, 1.3 * spread, 0.6, 0
        )
        means = cells.moved(spread**2 * moves)
        units = batch_step(units, means * cells.sizes[:, None], cells.sizes, shape, width)
    hits = np.where(cells.counts > cells.count_noise, cells.counts, 0)
    return Refined(units, cells.mean_noise, hits, cells.count_noise)


def _spread_around(prototypes: Floats, space: Space, cloud: Cloud) -> float:
    """A row's typical distance: within its group, to the prototype, and outside the basis."""
    within = np.average(cloud.spreads**2, weights=cloud.weights)
    cost = LocalRows(cloud.points, cloud.weights).cell_sums(prototypes).cost
    return math.sqrt(within + cost / cloud.weights.sum() + space.variances[space.sent :].sum())
