"""Step 4 for `rows`: every projected row, with its own noise."""

import math

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.errors import ProtocolError
from veil_core.findings import Cloud
from veil_core.study import Study
from veil_party.gate.gate import clear_components, row_scale
from veil_party.gate.grid import GRID
from veil_party.gate.queries import Rows
from veil_party.messages import Basis

SAMPLE_ROWS = 3000  # over all parties, for the report's plots
TIGHTEST_CLIP = 0.4  # of the summed deviations
SHORTEST_RADIUS = 1e-12


def clipping_radius(study: Study, deviations: Floats, count: Ints | int) -> Floats:
    """The L1 radius for `count` components with these standard deviations, along the last axis.

    A wide radius costs noise, and a tight one pulls the clusters together. The powers were fitted
    to the adjusted Rand index over eight tables and ε from 2 to 32.
    """
    crowding = study.clustering.k[1] ** 0.35 * np.maximum(count, 1) ** 0.25
    generosity = np.maximum(0.6 * math.sqrt(study.privacy.epsilon) / crowding, TIGHTEST_CLIP)
    return np.asarray(generosity * deviations.sum(axis=-1))


def noise_per_radius(study: Study) -> float:
    """The standard deviation of the noise on each coordinate, over the clipping radius."""
    return math.sqrt(2) * row_scale(study) / GRID


def rows_query(study: Study, basis: Basis) -> Rows:
    if study.privacy.noise:
        deviations = np.sqrt(basis.variances[~clear_components(study, basis.frame)])
        radius = float(clipping_radius(study, deviations, len(deviations)))
    else:  # too far for any row to be clipped
        radius = 2 * study.encoding.reach * float(np.linalg.norm(basis.matrix, axis=0).sum())
    if not SHORTEST_RADIUS <= radius <= 1 / SHORTEST_RADIUS:
        raise ProtocolError("the basis leaves no sensible radius to clip the rows to")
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
