"""A local search for deletions, for problems that the integer programme cannot finish.

The count of side effects is a staircase, on which a single swap seldom shows. So the search walks
on a smoothed count, and sharpens it stage by stage until it is the staircase again.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from veil_core.arrays import Floats, Ints
from veil_party.hiding.problem import Problem
from veil_party.hiding.tracking import Tracked

STAGES = 100
MOVES_PER_CANDIDATE = 200
FEWEST_MOVES = 1_000_000
MOST_WORK = 10**10  # moves times groups: a few seconds
# The next three did best on the benchmark's cases, where halving or doubling one changes little.
FIRST_WIDTH = 0.2  # of the smoothed step, as a share of the budget; the last is one transaction
EARLY_START = 0.3  # the share of the step that lies on the safe side of the threshold
TEMPERATURE = 0.01  # in itemsets: the walk accepts a rise of about this much
RESIZE_CHANCE = 0.15  # of deleting one more candidate, and of one fewer, instead of a swap


class _Sets(NamedTuple):
    holds: Ints  # with an empty last row, which stands for no candidate
    supports: Floats  # as the walk stands
    signs: Floats  # +1 if being frequent is the harm, -1 if being infrequent is
    weights: Floats


def search(problem: Problem, tracked: Tracked, budget: int, rng: np.random.Generator) -> Ints:
    """The best deletions met on one walk from a random start; that start if none hid everything."""
    order = rng.permutation(len(problem.candidates))
    start = order[:budget]

    def sets(holds: Ints, supports: Ints, signs: Ints, weights: Ints | Floats) -> _Sets:
        left = supports - holds[start].sum(axis=0, dtype=np.int64)
        padded = np.pad(holds, ((0, 1), (0, 0))).view(np.int8)
        return _Sets(padded, *(values.astype(np.float32) for values in (left, signs, weights)))

    ones = np.ones_like(problem.supports)
    # Heavy enough that the walk ends on deletions that hide, light enough to let it cross others.
    secrets = sets(problem.holds, problem.supports, ones, ones * np.sqrt(1 + tracked.sizes.sum()))
    others = sets(tracked.holds, tracked.supports, np.where(tracked.frequent, -1, 1), tracked.sizes)
    lines = np.array([problem.min_count(k) - 0.5 for k in range(budget + 1)], np.float32)
    widths = np.geomspace(max(FIRST_WIDTH * budget, 1), 1, STAGES, dtype=np.float32)
    moves = max(MOVES_PER_CANDIDATE * len(order), FEWEST_MOVES)
    moves = min(moves, MOST_WORK // (len(tracked.sizes) + len(ones)))
    best: Ints = _walk(order, secrets, others, lines, widths, moves // STAGES, rng)
    return best


@njit(cache=True, error_model="numpy")
def _walk(
    order: Ints,
    secrets: _Sets,
    others: _Sets,
    lines: Floats,
    widths: Floats,
    moves: int,
    rng: np.random.Generator,
) -> Ints:
    """The first `size` candidates of `order` are deleted, and `lines[size]` is the threshold."""
    none, size = len(order), len(lines) - 1
    best, least = order[:size].copy(), np.inf
    for width in widths:
        cost = _smoothed(secrets, others, none, none, lines[size], width)
        for _ in range(moves):
            draw = rng.random()
            growth = 1 if draw < RESIZE_CHANCE else -1 if draw < 2 * RESIZE_CHANCE else 0
            if not 0 < size + growth < len(lines) or (size == none and growth == 0):
                continue
            inside = size if growth > 0 else int(rng.random() * size)
            outside = size - 1 if growth < 0 else size + int(rng.random() * (none - size))
            back = none if growth > 0 else order[inside]
            gone = none if growth < 0 else order[outside]
            new = _smoothed(secrets, others, back, gone, lines[size + growth], width)
            if new - cost > TEMPERATURE * rng.standard_exponential():
                continue
            order[inside], order[outside] = order[outside], order[inside]
            size, cost = size + growth, new
            exposed = _move(secrets, back, gone, lines[size])
            harm = _move(others, back, gone, lines[size])
            if not exposed and (harm < least or (harm == least and size < len(best))):
                best, least = order[:size].copy(), harm
    return best


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _past(
    sets: _Sets, index: int, back: int, gone: int, line: np.float32, lead: np.float32
) -> np.float32:
    """How far a move would put a set beyond a point that lies `lead` short of the threshold."""
    change = np.float32(sets.holds[back, index] - sets.holds[gone, index])
    beyond: np.float32 = sets.signs[index] * (sets.supports[index] + change - line) + lead
    return max(beyond, np.float32(0))


@njit(cache=True, fastmath=True, error_model="numpy")
def _smoothed(
    secrets: _Sets, others: _Sets, back: int, gone: int, line: np.float32, width: np.float32
) -> float:
    total, lead = np.float32(0), np.float32(0.5 + EARLY_START * width)
    for index in range(len(others.supports)):
        square = _past(others, index, back, gone, line, lead) ** 2
        total += others.weights[index] * square / (square + width * width)
    # A sensitive set's penalty never levels off, and it needs no room to spare.
    lead = np.float32(0.5 + EARLY_START**2 * width)
    for index in range(len(secrets.supports)):
        square = _past(secrets, index, back, gone, line, lead) ** 2
        total += secrets.weights[index] * square / (width * width)
    return float(total)


@njit(cache=True, fastmath=True)
def _move(sets: _Sets, back: int, gone: int, line: np.float32) -> float:
    """Update the supports, and return the weight of the sets on the harmful side."""
    harm = np.float32(0)
    for index in range(len(sets.supports)):
        sets.supports[index] += np.float32(sets.holds[back, index] - sets.holds[gone, index])
        beyond = sets.signs[index] * (sets.supports[index] - line) > 0
        harm += sets.weights[index] * np.float32(beyond)
    return float(harm)
