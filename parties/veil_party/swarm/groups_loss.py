"""The swarm's fitness for groups: variance given up, against the noise left in the centres."""

from collections.abc import Callable

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.study import Study
from veil_party.swarm.figures import Figures


def groups_loss(study: Study, figures: Figures) -> Callable[[Bools, Bools], Floats]:
    """The loss of each particle, from its mask of columns and its mask of components."""
    worth, encoding = figures.worth(study), study.encoding
    widths = np.bincount(encoding.owners)
    blur = min((study.clustering.k[1] * figures.noise / figures.rows) ** 2, 0.05 / encoding.width)

    def loss(columns: Bools, components: Bools) -> Floats:
        in_columns, count = columns @ worth, components.sum(axis=1)
        kept, sent = in_columns.sum(axis=1), (in_columns * components).sum(axis=1)
        unsent = (kept - sent) * 0.3  # refinement wins most of it back
        noise = (columns @ widths * kept + count * sent) * blur
        return np.asarray(worth.sum() - kept + unsent + noise + count * 0.025 / encoding.width)

    return loss
