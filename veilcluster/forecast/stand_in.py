"""Invented rows that fit a study's columns."""

import numpy as np

from veil_core.arrays import Floats
from veil_core.encoding import Encoding

DEVIATIONS_IN_BOUNDS = 7  # how much of a number's range its values fill
COMMON_CATEGORY_LEAD = 0.5  # real categories are seldom equally common
LAYOUTS = 50


def invent_rows(
    encoding: Encoding, count: int, k: int, separation: float, rng: np.random.Generator
) -> Floats:
    """Encoded rows from k Gaussians, of which the nearest two lie `separation` deviations apart."""
    scores = _centres(k, encoding.width, rng)[rng.integers(k, size=count)] * separation
    scores += rng.normal(size=scores.shape)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    values = encoding.decode(scores * 2 / DEVIATIONS_IN_BOUNDS * encoding.weights)
    columns = []
    for name, column in encoding.columns.items():
        span = encoding.spans[name]
        if column.kind == "categorical":
            leads = np.linspace(2 * COMMON_CATEGORY_LEAD, 0, span.stop - span.start)
            columns.append((scores[:, span] + leads).argmax(axis=1))
        elif column.kind == "binary":
            columns.append(scores[:, span.start] > COMMON_CATEGORY_LEAD)
        else:
            columns.append(
                values[:, span.start].round() if column.ordered else values[:, span.start]
            )
    return encoding.encode(np.column_stack(columns).astype(np.float64))


def _centres(k: int, width: int, rng: np.random.Generator) -> Floats:
    """The most even of some random layouts, with its nearest two centres 1 apart."""

    def nearest_gap(centres: Floats) -> float:
        lengths = (centres**2).sum(axis=1)
        squares = lengths[:, None] + lengths - 2 * centres @ centres.T
        return float(np.sqrt(squares[np.triu_indices(k, 1)].min()))

    layouts = (rng.normal(size=(k, width)) for _ in range(LAYOUTS))
    best = max(layouts, key=lambda centres: nearest_gap(centres) / centres.std(axis=0).sum())
    return best / nearest_gap(best)
