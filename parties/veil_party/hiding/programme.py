"""Choosing deletions by integer programming, with SciPy's HiGHS."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from veil_core.arrays import Ints
from veil_core.errors import InputError
from veil_party.hiding.greedy import greedy
from veil_party.hiding.problem import NOTHING, USE_ITEMS, Problem
from veil_party.hiding.tracking import Tracked, least_harmful, track

# Deleting more than is needed can spare itemsets, but it must not thin the data out at will.
BUDGET_FACTOR = 1.5
INFEASIBLE = 2  # a status of scipy.optimize.milp


@dataclass(frozen=True)
class Solution:
    deleted: Ints
    proven: bool  # that no other deletions within the budget do less harm
    budget: int
    tracked: Tracked


def deletion_budget(problem: Problem, fewest: int) -> int:
    return min(math.ceil(BUDGET_FACTOR * fewest), len(problem.candidates), problem.rows - 1)


def fewest_deletions(problem: Problem, seconds: float) -> Ints:
    """A smallest set of candidates whose deletion hides everything, whatever else it harms."""
    untracked = Tracked(problem.holds[:, :0], NOTHING, NOTHING, NOTHING > 0, complete=False)
    deleted, _ = _solve(problem, untracked, problem.rows - 1, seconds)
    if deleted is None:  # out of time
        deleted = greedy(problem)
        if len(deleted) == problem.rows:
            raise InputError(f"found no way to hide in time; raise `--time-limit`, or {USE_ITEMS}")
    return deleted


def solve(problem: Problem, seconds: float) -> Solution:
    """The deletions with the fewest side effects within the budget, as far as time allows."""
    fewest = fewest_deletions(problem, seconds)
    budget = deletion_budget(problem, len(fewest))
    tracked = track(problem, budget)
    found, optimal = _solve(problem, tracked, budget, seconds)
    best = least_harmful(problem, tracked, [fewest] if found is None else [found, fewest])
    return Solution(best, optimal and tracked.complete and best is found, budget, tracked)


def _solve(
    problem: Problem, tracked: Tracked, budget: int, seconds: float
) -> tuple[Ints | None, bool]:
    """Minimise the tracked side effects, then the deletions.

    The variables are the deletions from each class of interchangeable candidates, their total,
    the minimum count after them, and a switch for each group that lets it change sides.
    """
    holds = np.hstack([problem.holds, tracked.holds])
    packed = np.packbits(holds, axis=1)
    _, firsts, class_of, members = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    classes, secrets, groups = len(firsts), len(problem.sensitive), len(tracked.sizes)
    supports = np.concatenate([problem.supports, tracked.supports])
    stays_frequent = np.concatenate([np.zeros(secrets, bool), tracked.frequent])

    # A set that most classes hold is written as the total less the others: the matrix stays sparse.
    common = holds[firsts].mean(axis=0) > 0.5
    lost = sparse.diags_array(np.where(common, -1.0, 1.0)) @ sparse.csr_array(
        (holds[firsts] != common).T
    )
    # How far past the threshold a group can be pushed.
    hits = np.minimum(tracked.holds.sum(axis=0, dtype=np.int64), budget)
    lowest_count = np.ceil(float(problem.min_support) * (problem.rows - hits))
    reach = np.where(
        tracked.frequent,
        -(lowest_count + hits - tracked.supports + 1),
        tracked.supports - problem.min_count(budget) + 1,
    )
    switches = sparse.diags_array(reach, offsets=-secrets, shape=(secrets + groups, groups))
    # lost + minimum count ≤ support keeps a set frequent; ≥ support + 1 keeps it infrequent.
    sides = LinearConstraint(
        sparse.hstack([lost, np.c_[common, np.ones(len(common))], switches]),
        np.where(stays_frequent, -np.inf, supports + 1),
        np.where(stays_frequent, supports, np.inf),
    )
    numerator, denominator = problem.min_support.as_integer_ratio()
    links = LinearConstraint(
        [
            np.r_[np.ones(classes), -1, 0, np.zeros(groups)],
            np.r_[np.zeros(classes), numerator, denominator, np.zeros(groups)],
        ],
        [0, numerator * problem.rows],
        [0, numerator * problem.rows + denominator - 1],
    )
    result = milp(
        np.r_[np.zeros(classes), 1, 0, tracked.sizes * (budget + 1)],
        integrality=np.ones(classes + 2 + groups, int),
        bounds=Bounds(0, np.r_[members, budget, problem.min_count(), np.ones(groups)]),
        constraints=[sides, links],
        options={"time_limit": seconds, "mip_rel_gap": 0},
    )
    if result.status == INFEASIBLE:
        raise InputError(f"no deletion of whole transactions hides these itemsets; {USE_ITEMS}")
    if result.x is None:
        return None, False
    by_class = np.lexsort((problem.lengths, class_of))  # the shortest of a class go first
    place = np.arange(len(by_class)) - np.repeat(np.cumsum(members) - members, members)
    return by_class[place < np.repeat(np.rint(result.x[:classes]), members)], result.success
