"""The swarm's fitness for groups: variance given up, against the noise left in the centres."""

from collections.abc import Callable

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.study import Study
from veil_party.swarm.figures import Figures

UNSENT_LOSS = 0.3  # of a component that is left out of the groups; refinement wins back the rest
# Over the width. Shrinking keeps the noise in a centre below the first, and a component of the
# groups costs at least the second.
MOST_BLUR, COMPONENT_COST = 0.05, 0.025


def groups_loss(study: Study, figures: Figures) -> Callable[[Bools, Bools], Floats]:
    """The loss of each particle, from its mask of columns and its mask of components."""
    encoding, k = study.encoding, study.clustering.k[1]
    # k centres span k - 1 directions, and hardly differ along a much weaker one.
    weakest_used = np.sort(figures.variances)[-min(k, len(figures.variances))]
    worth = figures.worth(study) * np.minimum(figures.variances / weakest_used, 1)
    widths = np.bincount(encoding.owners)
    blur = min((k * figures.noise / figures.rows) ** 2, MOST_BLUR / encoding.width)

    def loss(columns: Bools, components: Bools) -> Floats:
        in_columns, count = columns @ worth, components.sum(axis=1)
        kept, sent = in_columns.sum(axis=1), (in_columns * components).sum(axis=1)
        given_up = worth.sum() - kept + (kept - sent) * UNSENT_LOSS
        noise = (columns @ widths * kept + count * sent) * blur
        return np.asarray(given_up + noise + count * COMPONENT_COST / encoding.width)

    return loss
