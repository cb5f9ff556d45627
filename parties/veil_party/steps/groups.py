"""Step 4 for `groups` and `joint`: grow noisy groups by stepping, pruning and splitting."""

import math

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Cloud
from veil_core.kmeans import kmeans
from veil_party.budget import Budget
from veil_party.messages import Basis
from veil_party.steps.lloyd import expected_moves, measure_cells

MOST_ROUNDS = 6
COUNT_WEIGHT = 0.93


def grow_groups(
    budget: Budget,
    share: float,
    basis: Basis,
    rows: float,
    k: int,
    site: int,
    rng: np.random.Generator,
) -> Cloud:
    """Spend `share` on groups for about `rows` rows: one site's, or with `site` -1 everyone's."""
    variances, moves = basis.variances, expected_moves(basis.variances)
    rank = variances.sum() ** 2 / (variances**2).sum()
    signal = rows / budget.noise(share) / (4 * k * math.sqrt(rank))
    rounds = int(np.clip(round(1.28 * math.log2(max(1, signal))), 1, MOST_ROUNDS))
    smallest = max(1.62 * budget.noise(share / rounds) * math.sqrt(1 + rank), 1)
    most = int(np.clip(rows / smallest, min(k, max(2, 3 * rows / smallest)), 7 * k + 20))

    first = most if rounds == 1 else max(min(k, most), most // 2)
    prototypes, spread = _first_prototypes(variances, first, rng)
    for rounds_left in reversed(range(rounds)):
        cells = measure_cells(
            budget, "masking", share / rounds, basis.frame, prototypes, 1.3 * spread, COUNT_WEIGHT
        )
        moved = cells.moved(0.93 * spread**2 * moves)
        spread = cells.spread(spread, rows)
        kth_largest = np.sort(cells.counts)[-min(k, len(moved))]
        keep = cells.counts >= min(0.91 * cells.count_noise, kth_largest)
        groups, sizes = moved[keep], np.maximum(cells.counts[keep], 0.3 * cells.count_noise)
        if rounds_left:
            parts = _parts(sizes, most, 0.7 * smallest)
            prototypes = _split(groups, parts, 0.38 * spread, moves, rng)
            spread *= 0.9 * (len(parts) / parts.sum()) ** (0.5 / max(rank, 2))
    return Cloud(
        points=groups,
        weights=sizes,
        noise=cells.mean_noise[keep],
        spreads=np.full(len(groups), spread),
        sites=np.full(len(groups), site),
    )


def _first_prototypes(
    variances: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Prototypes for a Gaussian with the basis's variances, and its rows' distance from them."""
    imagined = rng.normal(size=(max(300, 6 * count), len(variances))) * np.sqrt(variances)
    fit = kmeans(imagined, count, rng, restarts=1)
    least = 0.25 * math.sqrt(variances.sum()) / count ** (1 / len(variances))
    return fit.centres, max(math.sqrt(fit.cost / len(imagined)), least)


def _parts(sizes: Floats, most: int, smallest: float) -> Ints:
    """Into how many parts each group splits: the largest first, and none under `smallest`."""
    parts = np.ones(len(sizes), int)
    for _ in range(most - len(sizes)):
        largest = np.argmax(sizes / parts)
        if sizes[largest] / (parts[largest] + 1) < smallest:
            break
        parts[largest] += 1
    return parts


def _split(
    groups: Floats, parts: Ints, distance: float, moves: Floats, rng: np.random.Generator
) -> Floats:
    children = []
    for group, count in zip(groups, parts, strict=True):
        away = rng.normal(size=(count, len(moves))) * np.sqrt(moves)
        away -= away.mean(axis=0)
        children.append(group + distance * away / (math.sqrt((away**2).sum() / count) + 1e-12))
    return np.vstack(children)
