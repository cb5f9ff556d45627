"""Greedy k-means++ (Arthur and Vassilvitskii 2007)."""

import math

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.kernel.compiling import compiled, inlined
from veil_core.kernel.lanes import WIDTH, add_product, if_less, load, spread, store
from veil_core.kernel.packing import GROUP, checked, every_row, middle, packed, round_up
from veil_core.kernel.tiles import load_tile, squared_distances

FURTHEST = np.finfo(np.float32).max


def seed_centres(
    rows: Floats, k: int, rng: np.random.Generator, weights: Floats | None = None
) -> Floats:
    """k well-spread rows. If fewer distinct rows have weight, the first one chosen is repeated."""
    if not len(rows) or k < 1:
        raise ValueError(f"Cannot choose {k} centres among {len(rows)} rows.")
    rows, picks = checked(rows, rows.shape[1]), every_row(len(rows))
    shares = np.zeros(len(picks), np.float32)
    shares[: len(rows)] = 1 if weights is None else weights / (weights.max() or 1)
    draws = rng.random((k, round_up(2 + int(math.log(k)), GROUP)))
    draws[0] = draws[0, 0]  # a greedy first choice would make all restarts alike
    chosen = _choose(packed(rows, middle(rows)), picks, shares, draws)
    return rows[picks[chosen]].astype(np.float64)


@compiled
def _choose(rows: Floats, picks: Ints, weights: Floats, draws: Floats) -> Ints:
    """Each line of `draws` picks candidates, far rows more often. The one that helps most stays."""
    k, trials = draws.shape
    chosen, candidates = np.empty(k, np.intp), np.empty(trials, np.intp)
    odds = np.empty(len(picks))
    places = np.empty((trials, rows.shape[1]), np.float32)
    tile = np.empty((rows.shape[1], WIDTH), np.float32)
    costs = np.empty((trials, WIDTH), np.float32)
    # Squared distances to the nearest centre: now, and then if each candidate were chosen.
    gaps = np.empty((1 + trials, len(picks)), np.float32)
    for row in range(len(picks)):
        gaps[0, row] = FURTHEST
    winner = -1
    for step in range(k):
        total = 0.0
        for row in range(len(picks)):
            gaps[0, row] = gap = gaps[1 + winner, row]
            total += np.float64(weights[row]) * gap
            odds[row] = total
        if step and not total > 0:
            chosen[step] = chosen[0]
            continue
        for trial in range(trials):
            candidates[trial] = _first_reaching(odds, (1 - draws[step, trial]) * total)
            for column in range(rows.shape[1]):
                places[trial, column] = rows[picks[candidates[trial]], column]
            store(spread(np.float32(0)), costs, trial, 0)
        for at in range(0, len(picks), WIDTH):
            load_tile(rows, picks, at, tile)
            now, weight = load(gaps, 0, at), load(weights, at)
            for first in range(0, trials, GROUP):
                squares = squared_distances(tile, places, first)
                for i in range(GROUP):
                    then = if_less(squares[i], now, squares[i], now)
                    store(then, gaps, 1 + first + i, at)
                    store(add_product(load(costs, first + i, 0), weight, then), costs, first + i, 0)
        winner = _cheapest(costs)
        chosen[step] = candidates[winner]
    return chosen


@inlined
def _first_reaching(rising: Floats, level: float) -> int:
    low, high = 0, len(rising) - 1
    while low < high:
        half = (low + high) // 2
        low, high = (half + 1, high) if rising[half] < level else (low, half)
    return low


@inlined
def _cheapest(costs: Floats) -> int:
    winner, lowest = 0, np.inf
    for trial in range(len(costs)):
        cost = 0.0
        for lane in range(WIDTH):
            cost += costs[trial, lane]
        if cost < lowest:
            winner, lowest = trial, cost
    return winner
