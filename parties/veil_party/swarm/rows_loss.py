"""The swarm's fitness for masked rows: variance given up, against the noise on every row."""

from collections.abc import Callable

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.study import Study
from veil_party.steps.rows import clipping_radius, noise_per_radius
from veil_party.swarm.figures import Figures


def rows_loss(study: Study, figures: Figures) -> Callable[[Bools, Bools], Floats]:
    """The loss of each particle, from its mask of columns and its mask of components."""
    worth = figures.worth(study)

    def loss(columns: Bools, components: Bools) -> Floats:
        sent = (columns @ worth * components).sum(axis=1)
        noise = noise_per_radius(study) * clipping_radius(np.sqrt(figures.shares) * components)
        return np.asarray(worth.sum() - sent + components.sum(axis=1) * (noise**2 + 1e-3))

    return loss
