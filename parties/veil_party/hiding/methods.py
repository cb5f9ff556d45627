"""The hiding methods by name."""

from dataclasses import dataclass, field

import numpy as np

from veil_core.errors import InputError
from veil_party.hiding import evolution, programme
from veil_party.hiding.greedy import greedy
from veil_party.hiding.items import remove_items
from veil_party.hiding.mining import Matrix
from veil_party.hiding.problem import NOTHING, Problem
from veil_party.hiding.qlearning import Episode, q_learning
from veil_party.hiding.tracking import least_harmful

EVOLUTIONARY = {
    "sga2dt": evolution.sga2dt,
    "pga2dt": evolution.pga2dt,
    "cpga2dt": evolution.cpga2dt,
    "pso2dt": evolution.pso2dt,
}
METHODS = ("hybrid", "milp", "items", "q-learning", "greedy", *EVOLUTIONARY)
SEARCHES = 3  # walks differ by a few per cent, and each takes seconds at most


@dataclass(frozen=True)
class Attempt:
    sanitised: Matrix  # a deleted transaction is an empty row
    proven: bool = False  # that no deletions within the budget do less harm
    learning_curve: list[Episode] = field(default_factory=list)


def attempt(problem: Problem, method: str, seconds: float, seed: int) -> Attempt:
    """Run one method. Whether it has hidden anything is for `score` to say."""
    if method not in METHODS:
        raise InputError(f"there is no method `{method}`; use {', '.join(METHODS)}")
    if not seconds > 0 or seed < 0:
        raise InputError("the time limit must be above 0 seconds, and the seed at least 0")
    if problem.frequent.keys().isdisjoint(problem.sensitive):
        return Attempt(problem.without(NOTHING))
    rng = np.random.default_rng(seed)
    if method == "items":
        return Attempt(remove_items(problem))
    if method == "greedy":
        return Attempt(problem.without(greedy(problem)))
    if method in EVOLUTIONARY:
        return Attempt(problem.without(EVOLUTIONARY[method](problem, rng)))
    if method == "q-learning":
        fewest = programme.fewest_deletions(problem, seconds)
        deleted, curve = q_learning(problem, programme.deletion_budget(problem, len(fewest)), rng)
        return Attempt(problem.without(deleted), learning_curve=curve)

    solution = programme.solve(problem, seconds)
    found = [solution.deleted]
    if method == "hybrid" and not solution.proven:
        from veil_party.hiding.search import search  # numba is slow to load, and seldom needed

        found += [search(problem, solution.tracked, solution.budget, rng) for _ in range(SEARCHES)]
    best = least_harmful(problem, solution.tracked, found)
    return Attempt(problem.without(best), solution.proven)
