"""The swarm's fitness for masked rows: the importance-weighted variance that does not get through.

What is not sent is lost. Of what is sent, the share noise / (signal + noise) is lost too.
"""

from collections.abc import Callable

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.study import Study
from veil_party.steps.rows import clipping_radius, noise_per_radius
from veil_party.swarm.figures import Figures

# Centres average many rows, so noise does less harm than its variance says. From 0.5 to 1 all
# gave the best adjusted Rand index, over eight tables and ε from 2 to 32.
NOISE_WEIGHT = 0.7
# A component must carry this much of an average coordinate's variance, even without noise.
COMPONENT_COST = 0.05
MOST_FACTORS = 32  # the strongest components stand for the table when columns are dropped


def rows_loss(study: Study, figures: Figures) -> Callable[[Bools, Bools], Floats]:
    """The loss of each particle. As many components as it sets are sent, strongest first."""
    masked = ~np.isin(list(study.features), study.clear_columns)
    at_stake, noise = figures.worth(study)[masked].sum(), noise_per_radius(study)
    components_of = _components_of_kept(study, figures)

    def loss(columns: Bools, components: Bools) -> Floats:
        count = components.sum(axis=1)
        shares, worth = components_of(columns) * (np.arange(components.shape[1]) < count[:, None])
        signal = shares.sum(axis=1) + np.finfo(float).tiny
        blur = NOISE_WEIGHT * count * (noise * clipping_radius(study, np.sqrt(shares), count)) ** 2
        lost = at_stake - worth.sum(axis=1) * signal / (signal + blur)
        return np.asarray(lost + COMPONENT_COST * count / study.encoding.width)

    return loss


def _components_of_kept(study: Study, figures: Figures) -> Callable[[Bools], Floats]:
    """For masks of columns: the share and the worth of each of their own principal components."""
    of_all_columns = np.array([figures.shares, figures.worth(study).sum(axis=0)])
    strongest = figures.strongest_first[:MOST_FACTORS]
    factors, rank = (figures.axes * np.sqrt(figures.shares))[:, strongest], len(strongest)
    spans = study.encoding.spans.values()
    scatters = np.array([(factors[span].T @ factors[span]).ravel() for span in spans])
    importance = np.array([column.importance for column in study.features.values()])

    def components_of(columns: Bools) -> Floats:
        # Neighbouring particles often differ in their components alone.
        is_new = np.append(True, (columns[1:] != columns[:-1]).any(axis=1))
        kept = columns[is_new]
        shares, axes = np.linalg.eigh((kept @ scatters).reshape(-1, rank, rank))
        weighted = (kept * importance / importance.mean() @ scatters).reshape(-1, rank, rank)
        both = np.zeros((2, len(kept), len(figures.shares)))
        both[:, :, :rank] = np.flip([shares, (weighted @ axes * axes).sum(axis=1)], axis=2)
        both[:, kept.all(axis=1)] = of_all_columns[:, None, figures.strongest_first]
        return np.maximum(both, 0)[:, np.cumsum(is_new) - 1]

    return components_of
