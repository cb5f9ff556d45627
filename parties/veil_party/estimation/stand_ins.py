"""Imagined rows around the released points. They stand in where the real ones cannot be asked."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Cloud
from veil_core.structure import within_groups

COUNT = 2000
# How far the stand-ins' count in a cell may be off: as a share of it, and of the average cell.
OWN_ERROR, COMMON_ERROR = 0.5, 0.04


@dataclass(frozen=True)
class StandIns:
    in_basis: Floats
    prepared: Floats  # on all coordinates, as the model compares rows
    sites: Ints


def draw_stand_ins(
    cloud: Cloud, axes: Floats, variances: Floats, spread: float, rng: np.random.Generator
) -> StandIns:
    # Evenly spaced draws, so that each point gets its exact share of the stand-ins.
    tickets = (np.arange(COUNT) + 0.5) / COUNT * cloud.weights.sum()
    drawn = np.searchsorted(np.cumsum(cloud.weights), tickets)
    deviations = np.sqrt(within_groups(cloud, variances))[drawn]
    in_basis = cloud.points[drawn] + deviations * rng.normal(size=deviations.shape)
    outside = rng.normal(size=(COUNT, len(axes)))
    outside -= outside @ axes @ axes.T
    outside *= np.sqrt(max(spread**2 - variances.sum(), 0) / max(len(axes) - axes.shape[1], 1))
    return StandIns(in_basis, in_basis @ axes.T + outside, cloud.sites[drawn])


def steadied(counts: Floats, noise: float, cells: Ints, rows: float) -> Floats:
    """Noisy counts of many small cells, drawn towards those of the stand-ins in `cells`.

    Left alone they are mostly noise; cut off at a threshold they lose every small cell.
    """
    expected = np.bincount(cells, minlength=len(counts)) * rows / len(cells)
    doubt = (OWN_ERROR * expected + COMMON_ERROR * expected.mean()) ** 2
    return np.asarray(np.maximum(expected + (counts - expected) * doubt / (doubt + noise**2), 0))
