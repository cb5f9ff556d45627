"""Hiding by removing single items. The threshold stays put, so no itemset becomes frequent."""

import math

import numpy as np
from scipy import sparse

from veil_core.arrays import Floats, Ints
from veil_party.hiding.mining import Itemset, Matrix, containment, covers
from veil_party.hiding.problem import NOTHING, Problem
from veil_party.hiding.tracking import MOST_TABLE_CELLS, savable

# A round removes this share of one sensitive itemset's excess, so that all of them fall together
# and one removal can serve several.
ROUND_SHARE = 0.1
LONGEST_ROUND = 200
SHORTLIST = 200  # transactions considered in a round, beyond one for each removal
# An emptied transaction is a deleted one, which lowers the threshold: a last resort.
EMPTYING_COST = 1e6
# So that among harmless removals the one that serves most sensitive itemsets wins.
BASE_COST = 1e-9


def remove_items(problem: Problem) -> Matrix:
    state = _Removal(problem)
    while (excess := state.excess()).any() and state.emptied < problem.rows:
        secret = int(excess.argmax())
        steps = min(math.ceil(ROUND_SHARE * excess[secret]), LONGEST_ROUND)
        state.reduce(secret, steps)
    rows, items = np.array(state.removed).T
    flags = np.ones(len(rows), bool)
    removed = sparse.csr_array((flags, (problem.candidates[rows], items)), problem.matrix.shape)
    sanitised: Matrix = problem.matrix > removed
    return sanitised


class _Removal:
    """Which candidates still hold each itemset: the sensitive ones first, then those at risk."""

    def __init__(self, problem: Problem) -> None:
        itemsets = [*problem.sensitive, *_at_risk(problem)]
        bits = covers(problem.matrix[problem.candidates], itemsets)
        self.problem = problem
        self.holds = containment(bits, len(problem.candidates))
        self.secrets = len(problem.sensitive)
        others = [problem.frequent[itemset] for itemset in itemsets[self.secrets :]]
        self.supports: Ints = np.array([*problem.supports, *others])
        self.lengths = problem.lengths.copy()
        self.emptied = 0
        self.removed: list[tuple[int, int]] = []
        self.sets_with: dict[int, list[int]] = {}
        for index, itemset in enumerate(itemsets):
            for item in itemset:
                self.sets_with.setdefault(item, []).append(index)

    def margins(self) -> Ints:
        """The support that each itemset can lose and stay frequent."""
        return self.supports - self.problem.min_count(self.emptied)

    def excess(self) -> Ints:
        return np.maximum(self.margins()[: self.secrets] + 1, 0)

    def reduce(self, secret: int, steps: int) -> None:
        items = self.problem.sensitive[secret]
        sets = np.unique(np.concatenate([self.sets_with[item] for item in items]))
        has_item = np.array([np.isin(sets, self.sets_with[item]) for item in items], np.float32).T
        rows = np.flatnonzero(self.holds[:, secret])
        holds = self.holds[rows][:, sets].astype(np.float32)

        def costs() -> Floats:
            """The harm of each removal (row, item) for each sensitive itemset that it reduces."""
            margins = self.margins()[sets, None]
            frequent = has_item * (margins >= 0)
            sensitive = sets[:, None] < self.secrets
            harm = holds @ (frequent * ~sensitive / (np.abs(margins) + 1) ** 2).astype(np.float32)
            harm += BASE_COST + EMPTYING_COST * (self.lengths[rows, None] == 1)
            ratio: Floats = harm / (holds @ (frequent * sensitive))
            return ratio

        shortlist = np.argsort(costs().min(axis=1), kind="stable")[: steps + SHORTLIST]
        rows, holds = rows[shortlist], holds[shortlist]
        unused = np.ones((len(rows), 1), bool)
        for _ in range(steps):
            place, item = divmod(int(np.where(unused, costs(), np.inf).argmin()), len(items))
            unused[place] = False
            self._remove(int(rows[place]), items[item])

    def _remove(self, row: int, item: int) -> None:
        sets = np.array(self.sets_with[item])
        self.supports[sets] -= self.holds[row, sets]
        self.holds[row, sets] = 0
        self.lengths[row] -= 1
        self.emptied += int(self.lengths[row] == 0)
        self.removed.append((row, item))


def _at_risk(problem: Problem) -> list[Itemset]:
    """Frequent itemsets that share an item with a sensitive one, nearest the threshold first."""
    items = {item for secret in problem.sensitive for item in secret}
    safe_from = problem.min_count() + problem.excess(NOTHING).sum()
    near = [
        itemset
        for itemset, support in problem.frequent.items()
        if support < safe_from and not items.isdisjoint(itemset)
    ]
    near = sorted(savable(problem, near), key=problem.frequent.__getitem__)
    return near[: MOST_TABLE_CELLS // len(problem.candidates)]
