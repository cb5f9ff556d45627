"""The swarm's choice of mode, columns and components for a study."""

from functools import cache

import numpy as np

from veil_core.arrays import Bools, Floats, Ints
from veil_core.findings import Selection
from veil_core.study import Mode, Study
from veil_party.swarm.figures import Figures
from veil_party.swarm.groups_loss import groups_loss
from veil_party.swarm.modes import PREFERENCE, bundles, covered, links_outside
from veil_party.swarm.rows_loss import rows_loss
from veil_party.swarm.search import Loss, seriously_worse
from veil_party.swarm.stages import search_in_stages

PLAIN_VARIANCE = 0.95


def select(study: Study, figures: Figures, rng: np.random.Generator) -> Selection:
    loss, start = clustering_loss(study, figures), plain_rule(study, figures)

    @cache
    def in_mode(mode: Mode) -> Selection:
        return search_mode(study, figures, mode, loss, start, rng)

    if study.swarm.mode != "auto":
        return in_mode(study.swarm.mode)
    widest = in_mode("DIKDP")
    for mode in PREFERENCE:
        allowed = covered(study, mode)
        if (
            allowed.any()
            and not seriously_worse(in_mode(mode).progress[-1], widest.progress[-1])
            and not links_outside(study, in_mode(mode).columns, allowed)
        ):
            return in_mode(mode)
    return widest


def search_mode(
    study: Study, figures: Figures, mode: Mode, loss: Loss, start: Bools, rng: np.random.Generator
) -> Selection:
    """A particle has one bit for each bundle of linked columns, then one for each component."""
    names, together = np.array(list(study.features)), bundles(study, covered(study, mode))
    bundle_of, in_a_bundle = together.argmax(axis=0), together.any(axis=0)

    def as_masks(particles: Bools) -> Bools:
        columns = particles[..., bundle_of] & in_a_bundle
        return np.concatenate([columns, particles[..., len(together) :]], axis=-1)

    columns, components = np.split(start, [len(names)])
    first = np.concatenate([together @ columns, components])
    sizes = np.pad(together.sum(axis=1), (0, len(components)))
    found = search_in_stages(lambda particles: loss(as_masks(particles)), first, sizes, rng)

    columns, components = np.split(as_masks(found.best), [len(names)])
    sent: Ints = np.flatnonzero(components)
    if not columns.all():  # the axes are then those of the kept columns, strongest first
        sent = np.arange(len(sent))
    elif study.privacy.masking == "rows":
        sent = figures.strongest_first[: len(sent)]
    return Selection(
        columns=tuple(names[columns | np.isin(names, study.clear_columns)].tolist()),
        components=tuple(sent.tolist()),
        progress=tuple(each for each in found.progress if each < np.inf),
        mode=mode,
    )


def plain_rule(study: Study, figures: Figures) -> Bools:
    """All columns, and the components that reach 95% of the variance, at most 2k + 2."""
    variances = figures.variances
    enough = np.searchsorted(np.cumsum(variances), PLAIN_VARIANCE * variances.sum()) + 1
    count = max(2, min(int(enough), 2 * study.clustering.k[1] + 2))
    if np.ptp(variances) == 0:  # no axis is known to be stronger than another
        count = len(variances)
    count = min(count, study.basis.components or count)
    return np.concatenate([np.ones(len(study.features), bool), np.arange(len(variances)) < count])


def clustering_loss(study: Study, figures: Figures) -> Loss:
    """A mask has a bit for each column, then one for each component."""
    of_choice = (rows_loss if study.privacy.masking == "rows" else groups_loss)(study, figures)
    most = study.basis.components or len(figures.variances)

    def loss(masks: Bools) -> Floats:
        columns, components = np.hsplit(masks, [len(study.features)])
        sent = components.sum(axis=1)
        usable = columns.any(axis=1) & (sent > 0) & (sent <= most)
        return np.where(usable, of_choice(columns, components), np.inf)

    return loss
