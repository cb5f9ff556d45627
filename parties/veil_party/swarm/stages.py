"""One swarm settles in one valley. Shorter searches then look into the valleys beside it.

Here a mask has bits for columns, then bits for components. `sizes` is the number of columns that
each bit stands for, and 0 for a component.
"""

from collections.abc import Iterator

import numpy as np

from veil_core.arrays import Bools, Floats, Ints
from veil_party.swarm.search import Loss, Search, search, seriously_worse

ROUNDS = 7
SHORT_PATIENCE = 4
MOST_ITERATIONS = 220  # no new round begins after so many, which bounds the time on wide tables
CAP_STEP = 0.75


def search_in_stages(loss: Loss, start: Bools, sizes: Ints, rng: np.random.Generator) -> Search:
    best = search(loss, start, rng)
    for round_ in range(ROUNDS):
        if len(best.progress) > MOST_ITERATIONS:
            break
        columns = best.best[sizes > 0]
        for components in _neighbours(best.best[sizes == 0]):
            first = rng.random(len(columns)) < 0.5 if round_ else columns
            best = best.then(_with_components(loss, first, components, rng))
    return _fewer_columns(loss, best, sizes, rng)


def _neighbours(components: Bools) -> Iterator[Bools]:
    """These components, then without the last, then with the first that is missing."""
    yield components
    chosen, places = np.flatnonzero(components), np.arange(len(components))
    if len(chosen) > 1:
        yield components & (places != chosen[-1])
    if not components.all():
        yield components | (places == components.argmin())


def _with_components(
    loss: Loss, start: Bools, components: Bools, rng: np.random.Generator
) -> Search:
    def of_columns(columns: Bools) -> Floats:
        return loss(np.hstack([columns, np.tile(components, (len(columns), 1))]))

    found = search(of_columns, start, rng, SHORT_PATIENCE)
    return Search(np.concatenate([found.best, components]), found.progress)


def _fewer_columns(loss: Loss, best: Search, sizes: Ints, rng: np.random.Generator) -> Search:
    """The published stopping rule: lower a cap on the columns until the loss rises seriously."""
    last = best
    while not seriously_worse(last.loss, best.loss):
        cap = int(CAP_STEP * (last.best @ sizes))
        if cap < sizes[sizes > 0].min():
            break
        trimmed = _trimmed(loss, last.best, sizes, cap)
        last = search(_capped(loss, sizes, cap), trimmed, rng, SHORT_PATIENCE)
        best = best.then(last)
    return best


def _capped(loss: Loss, sizes: Ints, cap: int) -> Loss:
    def capped(masks: Bools) -> Floats:
        losses, allowed = np.full(len(masks), np.inf), masks @ sizes <= cap
        if allowed.any():
            losses[allowed] = loss(masks[allowed])
        return losses

    return capped


def _trimmed(loss: Loss, mask: Bools, sizes: Ints, cap: int) -> Bools:
    """The mask with only those columns that would be missed most."""
    kept = np.flatnonzero(mask & (sizes > 0))
    without_each = mask & (np.arange(len(mask)) != kept[:, None])
    ranked = kept[np.argsort(-loss(without_each), kind="stable")]
    trimmed = mask.copy()
    trimmed[ranked[np.cumsum(sizes[ranked]) > cap]] = False
    return trimmed
