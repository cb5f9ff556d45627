"""Step 6 for the map: batch steps on imagined rows, which are free, and then two noisy ones."""

from dataclasses import replace

import numpy as np

from veil_core import som
from veil_core.arrays import Floats
from veil_core.kernel import LocalRows, nearest
from veil_party.steps.groups import GROWING
from veil_party.steps.lloyd import Groups, Step, Stepper
from veil_party.steps.merge import blobs, merged

MAPPING = replace(GROWING, count_weight=0.4, distance_weight=0.2, drift=0.2)
MAP_WIDTHS = (0.55, 0.42, 0.33)  # of the neighbourhood: on the groups, then in the two noisy steps
MAP_EPOCHS = 5
ROWS_PER_UNIT = 20


def refine_map(
    stepper: Stepper, groups: Groups, units: Floats, shape: som.Shape, rng: np.random.Generator
) -> tuple[Floats, Step]:
    """Spend all that is left. The last step comes with the units."""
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
    return units, step


def aligned(groups: Groups, centres: Floats) -> Groups:
    """The groups of each cluster, moved together until their mean is its refined centre."""
    clusters = nearest(groups.points, centres)
    sums = np.zeros(centres.shape)
    np.add.at(sums, clusters, groups.points * groups.sizes[:, None])
    means = sums[clusters] / np.bincount(clusters, groups.sizes)[clusters, None]
    return replace(groups, points=groups.points + centres[clusters] - means)
