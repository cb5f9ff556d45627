"""What is to be hidden, and how an attempt is scored."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from veil_core.arrays import Ints
from veil_core.errors import InputError
from veil_party.hiding.mining import (
    MOST_ITEMSETS,
    Itemset,
    Matrix,
    TooManyItemsets,
    containment,
    covers,
    mine,
)

USE_ITEMS = "use `--method items`, which removes single items"

NOTHING = np.empty(0, np.int64)


def fitness(failures: float, side_effects: float) -> float:
    """The literature's objective. It can reward not hiding, so only its baselines minimise it."""
    return 0.98 * failures + 0.01 * side_effects


@dataclass(frozen=True)
class Problem:
    matrix: Matrix
    sensitive: tuple[Itemset, ...]
    min_support: Fraction

    @property
    def rows(self) -> int:
        return self.matrix.shape[0]

    def min_count(self, deletions: int = 0) -> int:
        """The least support of a frequent itemset. It falls as transactions are deleted."""
        return math.ceil(self.min_support * (self.rows - deletions))

    @cached_property
    def frequent(self) -> dict[Itemset, int]:
        try:
            return mine(self.matrix, self.min_count())
        except TooManyItemsets:
            raise InputError(
                f"more than {MOST_ITEMSETS:,} itemsets are frequent at a support of "
                f"{float(self.min_support):g} ({self.min_count():,} of {self.rows:,} "
                "transactions); raise `--min-support`"
            ) from None

    @cached_property
    def candidates(self) -> Ints:
        """The transactions that contain a sensitive itemset. No method touches another."""
        anywhere = np.bitwise_or.reduce(covers(self.matrix, self.sensitive), keepdims=True)
        return np.flatnonzero(containment(anywhere, self.rows))

    @cached_property
    def holds(self) -> Ints:
        """Whether each candidate (row) contains each sensitive itemset (column)."""
        bits = covers(self.matrix[self.candidates], self.sensitive)
        return containment(bits, len(self.candidates))

    @cached_property
    def supports(self) -> Ints:
        supports: Ints = self.holds.sum(axis=0, dtype=np.int64)
        return supports

    @cached_property
    def lengths(self) -> Ints:
        """The number of items in each candidate."""
        return np.diff(self.matrix.indptr)[self.candidates]

    def excess(self, deleted: Ints) -> Ints:
        """For each sensitive itemset, the support it has yet to lose once these candidates go."""
        left: Ints = self.supports - self.holds[deleted].sum(axis=0, dtype=np.int64)
        return np.maximum(left - self.min_count(len(deleted)) + 1, 0)

    def without(self, deleted: Ints) -> Matrix:
        """The matrix with these candidates emptied. An empty row is no transaction."""
        kept = np.ones((self.rows, 1), bool)
        kept[self.candidates[deleted]] = False
        matrix = self.matrix.multiply(kept).tocsr()
        matrix.eliminate_zeros()
        return matrix


@dataclass(frozen=True)
class Score:
    transactions: int  # before hiding, like `frequent`
    frequent: int
    deleted_transactions: int
    removed_items: int  # from the transactions that remain
    hiding_failure: int  # α: sensitive itemsets that are still frequent
    missing: int  # β: other itemsets that are no longer frequent
    artificial: int  # γ: itemsets that have become frequent
    dissimilarity: float  # the share of the transactions that were deleted or changed

    @property
    def fitness(self) -> float:
        return fitness(self.hiding_failure, self.missing + self.artificial)


def score(problem: Problem, sanitised: Matrix) -> Score:
    """Mine the result afresh, trusting nothing that a method has counted."""
    old_lengths, lengths = np.diff(problem.matrix.indptr), np.diff(sanitised.indptr)
    deletions = int((lengths == 0).sum())
    if deletions == problem.rows:
        raise InputError(
            "no transaction would be left; hide fewer itemsets or, unless you just did, "
            + USE_ITEMS
        )
    try:
        after = mine(sanitised, problem.min_count(deletions)).keys()
    except TooManyItemsets:
        raise InputError(
            f"deleting {deletions:,} transactions would make more than {MOST_ITEMSETS:,} itemsets "
            f"frequent; raise `--min-support`, or {USE_ITEMS}"
        ) from None
    before, sensitive = problem.frequent.keys(), set(problem.sensitive)
    return Score(
        transactions=problem.rows,
        frequent=len(before),
        deleted_transactions=deletions,
        removed_items=int((old_lengths - lengths)[lengths > 0].sum()),
        hiding_failure=len(after & sensitive),
        missing=len(before - sensitive - after),
        artificial=len(after - before),
        dissimilarity=float((lengths != old_lengths).mean()),
    )
