"""One noisy Lloyd step: what growing groups, refining and training the map have in common."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Slot
from veil_party.budget import Budget
from veil_party.gate.queries import CellOffsets, Frame

DISTANCE_WEIGHT = 0.25


@dataclass(frozen=True)
class Cells:
    """Noisy totals of the rows around each prototype."""

    prototypes: Floats
    radius: float
    sums: Floats  # of clipped offsets
    sum_noise: float
    counts: Floats
    count_noise: float
    distances: Floats  # sums of clipped distances
    distance_noise: float

    @property
    def sizes(self) -> Floats:
        """The counts, kept clear of zero so that they can divide."""
        return np.maximum(self.counts, max(self.count_noise, 1e-3))

    @property
    def mean_noise(self) -> Floats:
        return self.sum_noise / self.sizes

    def moved(self, prior: Floats) -> Floats:
        """Each prototype moved towards its rows' mean, less far where noise outweighs `prior`."""
        trust = prior / (prior + self.mean_noise[:, None] ** 2)
        return np.asarray(self.prototypes + trust * self.sums / self.sizes[:, None])

    def spread(self, guess: float, rows: float) -> float:
        """The mean distance of a row from its prototype, blended with a guess by precision."""
        seen = float(np.clip(self.distances.sum() / rows, 0.15 * guess, self.radius))
        seen *= 1 + max(0, seen / self.radius - 0.75)  # when most rows were clipped, it is more
        doubt = (0.35 * guess) ** 2
        trust = doubt / (doubt + len(self.counts) * (self.distance_noise / rows) ** 2)
        return max(trust * seen + (1 - trust) * guess, 1e-9)


def measure_cells(
    budget: Budget,
    slot: Slot,
    share: float,
    frame: Frame,
    prototypes: Floats,
    radius: float,
    count_weight: float,
    distance_weight: float = DISTANCE_WEIGHT,
) -> Cells:
    query = CellOffsets(
        frame=frame,
        prototypes=prototypes,
        radii=np.full(len(prototypes), radius),
        count_weight=count_weight,
        distance_weight=distance_weight,
    )
    answer = budget.ask(slot, query, share)
    sums, noise = answer.sums * query.length, answer.noise * query.length
    per_count, per_distance = 1 / max(count_weight, 1e-9), radius / max(distance_weight, 1e-9)
    return Cells(
        prototypes,
        radius,
        sums[:, :-2] * radius,
        noise * radius,
        sums[:, -2] * per_count,
        noise * per_count,
        sums[:, -1] * per_distance,
        noise * per_distance,
    )


def expected_moves(variances: Floats) -> Floats:
    """How a prototype's squared move divides between the components: more evenly than the rows."""
    deviations = np.sqrt(variances)
    return np.asarray(deviations / deviations.sum())
