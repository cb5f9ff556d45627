"""The swarm's choice of columns and components for a study."""

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.findings import Selection
from veil_core.study import Study
from veil_party.swarm.figures import Figures
from veil_party.swarm.groups_loss import groups_loss
from veil_party.swarm.rows_loss import rows_loss
from veil_party.swarm.search import Loss, search

PLAIN_VARIANCE = 0.95
NOTHING_KEPT = np.inf  # the loss of a mask with no column or no component


def select(study: Study, figures: Figures, rng: np.random.Generator) -> Selection:
    names, start = list(study.features), plain_rule(study, figures)
    found = search(clustering_loss(study, figures), start, rng)
    columns, components = np.split(found.best, [len(names)])
    return Selection(
        columns=tuple(name for name, kept in zip(names, columns, strict=True) if kept),
        components=tuple(np.flatnonzero(components).tolist()),
        progress=found.progress,
    )


def plain_rule(study: Study, figures: Figures) -> Bools:
    """All columns, and the components that reach 95% of the variance, at most 2k + 2."""
    variances = figures.variances
    enough = np.searchsorted(np.cumsum(variances), PLAIN_VARIANCE * variances.sum()) + 1
    count = max(2, min(enough, 2 * study.clustering.k[1] + 2))
    if np.ptp(variances) == 0:  # no axis is known to be stronger than another
        count = len(variances)
    return np.concatenate([np.ones(len(study.features), bool), np.arange(len(variances)) < count])


def clustering_loss(study: Study, figures: Figures) -> Loss:
    """A mask has a bit for each column, then one for each component."""
    of_choice = (rows_loss if study.privacy.masking == "rows" else groups_loss)(study, figures)

    def loss(masks: Bools) -> Floats:
        columns, components = np.hsplit(masks, [len(study.features)])
        usable = columns.any(axis=1) & components.any(axis=1)
        return np.where(usable, of_choice(columns, components), NOTHING_KEPT)

    return loss
