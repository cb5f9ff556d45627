"""The itemsets that hiding puts at risk, so that a method can count its harm without mining."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Bools, Ints
from veil_party.hiding.mining import Itemset, TooManyItemsets, containment, count_bits, covers, mine
from veil_party.hiding.problem import Problem

# Past these sizes only the itemsets nearest the threshold are followed. Scores stay exact.
MOST_COVER_BITS = 2**32
MOST_TABLE_CELLS = 2**27


@dataclass(frozen=True)
class Tracked:
    """Groups of itemsets. Those of a group have the same support and lie in the same candidates."""

    holds: Ints  # whether each candidate (row) contains each group (column)
    supports: Ints
    sizes: Ints
    frequent: Bools
    complete: bool

    def left(self, deleted: Ints) -> Ints:
        supports: Ints = self.supports - self.holds[deleted].sum(axis=0, dtype=np.int64)
        return supports

    def side_effects(self, problem: Problem, deleted: Ints) -> int:
        frequent = self.left(deleted) >= problem.min_count(len(deleted))
        return int(self.sizes[frequent != self.frequent].sum())


def least_harmful(problem: Problem, tracked: Tracked, attempts: Iterable[Ints]) -> Ints:
    """The attempt with the fewest failures, then side effects, then deletions."""

    def rank(deleted: Ints) -> tuple[int, int, int]:
        failures = int(np.count_nonzero(problem.excess(deleted)))
        return failures, tracked.side_effects(problem, deleted), len(deleted)

    return min(attempts, key=rank)


def savable(problem: Problem, itemsets: Iterable[Itemset]) -> list[Itemset]:
    """Those that contain no sensitive itemset. The others go whenever hiding succeeds."""
    starting_with: dict[int, list[frozenset[int]]] = {}
    for secret in problem.sensitive:
        starting_with.setdefault(secret[0], []).append(frozenset(secret))
    return [
        itemset
        for itemset in itemsets
        if not any(
            secret.issubset(itemset) for item in itemset for secret in starting_with.get(item, ())
        )
    ]


def track(problem: Problem, budget: int, *, with_doomed: bool = False) -> Tracked:
    """What deleting up to `budget` candidates can make frequent or infrequent."""
    mined, complete = _pre_large(problem, budget)
    sensitive, rows = set(problem.sensitive), len(problem.candidates)
    itemsets = [s for s in mined if s not in sensitive] if with_doomed else savable(problem, mined)
    itemsets.sort(key=lambda itemset: abs(mined[itemset] - problem.min_count()))
    complete &= len(itemsets) * rows <= MOST_COVER_BITS
    del itemsets[MOST_COVER_BITS // rows :]

    bits = covers(problem.matrix[problem.candidates], itemsets)
    supports = np.array([mined[itemset] for itemset in itemsets], np.int64)
    frequent = supports >= problem.min_count()
    groups: dict[tuple[int, bytes], list[int]] = {}
    for index in np.flatnonzero(_can_change(problem, budget, supports, count_bits(bits))).tolist():
        groups.setdefault((supports[index], bits[index].tobytes()), []).append(index)
    followed = list(groups.values())[: MOST_TABLE_CELLS // rows]
    firsts = np.array([group[0] for group in followed], np.int64)
    return Tracked(
        holds=containment(bits[firsts], rows),
        supports=supports[firsts],
        sizes=np.array([len(group) for group in followed], np.int64),
        frequent=frequent[firsts],
        complete=complete and len(followed) == len(groups),
    )


def _pre_large(problem: Problem, budget: int) -> tuple[dict[Itemset, int], bool]:
    """Itemsets that reach the budget's lowest threshold, or a higher one if too many do."""
    reach = budget
    while problem.min_count(reach) < problem.min_count():
        try:
            return mine(problem.matrix, problem.min_count(reach)), reach == budget
        except TooManyItemsets:
            reach //= 2
    return problem.frequent, reach == budget


def _can_change(problem: Problem, budget: int, supports: Ints, holders: Ints) -> Bools:
    """A set fares worst if only its holders are deleted, and best if only other candidates are."""
    numerator, denominator = problem.min_support.as_integer_ratio()

    def reaches(support: Ints, deletions: Ints) -> Bools:
        return support * denominator >= numerator * (problem.rows - deletions)

    hits = np.minimum(holders, budget)
    misses = np.minimum(len(problem.candidates) - holders, budget)
    frequent = supports >= problem.min_count()
    return np.where(frequent, ~reaches(supports - hits, hits), reaches(supports, misses))
