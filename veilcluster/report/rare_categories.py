"""Undo what clipping does to the shares of categories.

The profiles' release pulls each row in to a radius around its cluster's guess. In a tight cluster
that takes in every row of a rare category, so that a share of 3% would read as 1%. Unlike an
extreme number, a category lies at a known distance, and so the pull on it is known too.
"""

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Description
from veil_core.model import Model
from veil_party.gate.queries import Profiles


def unpulled(means: Floats, model: Model, described: Description) -> Floats:
    """Encoded means by cluster. Each grows with the one given, so an interval maps end by end."""
    if not described.size_noise:
        return means
    encoding, totals, means = model.encoding, described.totals, means.copy()
    # Sums were released in radii, with the same noise as the counts.
    radii = totals.sum_noise * model.scales / (described.size_noise * Profiles.COUNT_WEIGHT)
    for name, span in encoding.spans.items():
        if model.columns[name].kind not in ("binary", "categorical"):
            continue
        low, high = (end[span] for end in encoding.box)
        guess, seen = ((part[:, span] - low) / (high - low) for part in (totals.guesses, means))
        gap = encoding.weights[span.start] * model.scales[span.start]
        own, others = _pulls(guess, gap, described.distances, radii[:, span.start])
        # seen - guess = share * (1 - guess) * own - (1 - share) * guess * others
        share = (seen - guess + guess * others) / ((1 - guess) * own + guess * others)
        means[:, span] = low + share.clip(0, 1) * (high - low)
    return means


def _pulls(guess: Floats, gap: float, distances: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The part of its offset that a row keeps if it has a category, and if it has any other."""
    every = np.hstack([1 - guess, guess]) if guess.shape[1] == 1 else guess
    squares = gap**2 * (1 - 2 * every + (every**2).sum(axis=1, keepdims=True)) / 2
    lengths = np.sqrt(squares.clip(0) + distances[:, None] ** 2)
    own = radii[:, None] / np.maximum(lengths, radii[:, None])
    weights = every + 1e-6  # a guess may give one category all the rows
    kept, total = ((part.sum(axis=1, keepdims=True) - part) for part in (weights * own, weights))
    return own[:, -guess.shape[1] :], (kept / total)[:, -guess.shape[1] :]
