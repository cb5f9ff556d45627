"""What the swarm may know. It is never handed a row."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.study import Study


@dataclass(frozen=True)
class Figures:
    """Figures that were already released with noise."""

    axes: Floats
    variances: Floats
    rows: float
    noise: float  # of a pooled sum, if all the budget that is left went into it

    @property
    def shares(self) -> Floats:
        return np.asarray(self.variances / self.variances.sum())

    @property
    def strongest_first(self) -> Ints:
        """A supplied matrix may list its components in any order."""
        return np.argsort(-self.variances, kind="stable")

    def worth(self, study: Study) -> Floats:
        """The importance-weighted share of the variance in each column and component."""
        importance = np.array([column.importance for column in study.features.values()])
        worth = np.zeros((len(importance), len(self.variances)))
        np.add.at(worth, study.encoding.owners, self.axes**2 * self.shares)
        return np.asarray(worth * importance[:, None] / importance.mean())
