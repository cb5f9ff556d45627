"""Step 4 for `rows`: every projected row, with its own noise."""

import math

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Cloud
from veil_core.study import Study
from veil_party.gate.gate import row_scale
from veil_party.gate.grid import GRID
from veil_party.gate.queries import Rows
from veil_party.messages import Basis

SAMPLE_ROWS = 3000  # over all parties, for the report's plots
RADIUS_IN_DEVIATIONS = 0.9


def clipping_radius(deviations: Floats) -> Floats:
    """The L1 radius for components with these standard deviations, along the last axis."""
    return np.asarray(RADIUS_IN_DEVIATIONS * deviations.sum(axis=-1))


def noise_per_radius(study: Study) -> float:
    """The standard deviation of the noise on each coordinate, over the clipping radius."""
    return math.sqrt(2) * row_scale(study) / GRID


def rows_query(study: Study, basis: Basis) -> Rows:
    if study.privacy.noise:
        radius = float(clipping_radius(np.sqrt(basis.variances)))
    else:  # too far for any row to be clipped
        radius = 2 * study.encoding.reach * float(np.linalg.norm(basis.matrix, axis=0).sum())
    return Rows(frame=basis.frame, radius=radius)


def sample_cloud(study: Study, query: Rows, masked: Floats, site: int) -> Cloud:
    sample = masked[: -(-SAMPLE_ROWS // len(study.roster))]  # the gate has shuffled them
    each = np.ones(len(sample))
    return Cloud(
        points=sample,
        weights=each * len(masked) / max(len(sample), 1),
        noise=each * noise_per_radius(study) * query.radius,
        spreads=each * 0,
        sites=np.full(len(sample), site),
    )
