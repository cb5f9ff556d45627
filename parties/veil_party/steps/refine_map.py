"""Step 6 for the map: batch steps on imagined rows, which are free, and then noisy ones."""

from dataclasses import replace

import numpy as np

from veil_core import som
from veil_core.arrays import Floats
from veil_core.kernel import LocalRows, nearest
from veil_party.steps.groups import GROWING
from veil_party.steps.lloyd import Groups, Step, Stepper
from veil_party.steps.merge import blobs, merged

# Cells this fine have cut the strong axes already, so they move along the weak ones nearly as far.
MAPPING = replace(
    GROWING, radius=0.5, count_weight=0.3, distance_weight=0.1, drift=0.3, move_power=0.3
)
# Widths of the neighbourhood. A slow narrowing leaves fewer folds.
FREE_WIDTHS, NOISY_WIDTHS = np.geomspace(1.2, 0.5, 30), (0.4, 0.3, 0.2)
ROWS_PER_UNIT = 20


def refine_map(
    stepper: Stepper, groups: Groups, units: Floats, shape: som.Shape, rng: np.random.Generator
) -> tuple[Floats, Step]:
    """Spend all that is left. The last step comes with the units."""
    variances = stepper.variances
    points, weights, _ = blobs(groups, variances, ROWS_PER_UNIT * len(units), rng)
    imagined = LocalRows(points, weights)
    for width in FREE_WIDTHS:
        sums = imagined.cell_sums(units)
        units = som.batch_step(units, sums.sums, sums.weights, shape, width)
    share = stepper.budget.left / len(NOISY_WIDTHS)
    for width in NOISY_WIDTHS:
        step = stepper.step(merged(groups, units, variances, rng), MAPPING, share)
        groups = step.groups
        sums_of_cells = groups.points * groups.sizes[:, None]
        units = som.batch_step(units, sums_of_cells, groups.sizes, shape, width)
    points, weights, _ = blobs(groups, variances, 2 * ROWS_PER_UNIT * len(units), rng)
    order = som.untangling(units, shape, points, weights)
    return units[order], step[order]


def aligned(groups: Groups, centres: Floats) -> Groups:
    """The groups of each cluster, moved together until their mean is its refined centre."""
    clusters = nearest(groups.points, centres)
    sums = np.zeros(centres.shape)
    np.add.at(sums, clusters, groups.points * groups.sizes[:, None])
    means = sums[clusters] / np.bincount(clusters, groups.sizes)[clusters, None]
    return replace(groups, points=groups.points + centres[clusters] - means)
