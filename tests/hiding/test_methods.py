"""Every method is judged by brute force, with none of the product's own counting."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from veil_core.errors import InputError
from veil_party.hiding import mining, programme, tracking
from veil_party.hiding.baskets import Baskets
from veil_party.hiding.problem import Problem, score
from veil_party.hiding.search import search
from veilcluster.hiding import METHODS, HidingFailed, hide

SHARE = Fraction(1, 4)


def random_baskets(seed, rows=120, items=8):
    rng = np.random.default_rng(seed)
    present = rng.random((rows, items)) < rng.uniform(0.3, 0.8, items)
    return [np.flatnonzero(row).tolist() for row in present if row.any()]


def frequent(baskets, share=SHARE):
    supports = Counter(
        itemset
        for basket in baskets
        for size in range(1, len(basket) + 1)
        for itemset in combinations(basket, size)
    )
    return {itemset: n for itemset, n in supports.items() if n >= share * len(baskets)}


def secrets_of(baskets, count=3):
    found = frequent(baskets)
    return sorted((itemset for itemset in found if len(itemset) == 2), key=found.get)[:count]


def effects(before, after, secrets):
    old, new, secrets = set(frequent(before)), set(frequent(after)), set(secrets)
    return len(new & secrets), len(old - secrets - new), len(new - old)


def problem_of(rows, secrets):
    baskets = Baskets.of(rows)
    return Problem(baskets.matrix, tuple(baskets.itemset(s, "") for s in secrets), SHARE)


@pytest.mark.parametrize("seed", range(10))
def test_mining_agrees_with_brute_force(seed):
    rows = [[*row, 8] for row in random_baskets(seed, rows=10 + 20 * seed)]  # 8 is in every row
    matrix = Baskets.of([list(range(9)), *rows]).matrix[1:]
    assert mining.mine(matrix, math.ceil(len(rows) / 10)) == frequent(rows, Fraction(1, 10))


@pytest.mark.parametrize(
    ("method", "seed"),
    [(method, seed) for method in METHODS for seed in range(1 if method == "q-learning" else 3)],
)
def test_the_result_hides_and_the_report_is_true(method, seed):
    rows = random_baskets(seed)
    secrets = secrets_of(rows)
    after, report = hide(rows, secrets, SHARE, method)
    found = report.score
    assert effects(rows, after, secrets) == (0, found.missing, found.artificial)
    assert found.fitness == pytest.approx(0.01 * (found.missing + found.artificial))
    assert found.deleted_transactions == len(rows) - len(after)
    if method == "items":
        assert all(set(new) <= set(old) for old, new in zip(rows, after, strict=True))
        assert found.removed_items == sum(map(len, rows)) - sum(map(len, after))
        assert found.dissimilarity == sum(map(list.__ne__, rows, after)) / len(rows)
    else:
        remaining = iter(rows)
        assert all(row in remaining for row in after)  # a subsequence
        assert found.dissimilarity == found.deleted_transactions / len(rows)


@pytest.mark.parametrize("seed", range(12))
def test_the_default_finds_the_optimum_that_exhaustive_search_finds(seed):
    rows = random_baskets(seed, rows=18, items=6)
    secrets = secrets_of(rows, 2)
    candidates = [n for n, row in enumerate(rows) if any(set(s) <= set(row) for s in secrets)]
    hiding = []
    for size in range(1, len(candidates) + 1):
        if hiding and size > math.ceil(1.5 * hiding[0][1]):
            break
        for deleted in combinations(candidates, size):
            left = [row for n, row in enumerate(rows) if n not in deleted]
            failures, missing, artificial = effects(rows, left, secrets)
            hiding += [] if failures else [(missing + artificial, size)]
    _, report = hide(rows, secrets, SHARE)
    found = report.score
    assert report.proven
    assert (found.missing + found.artificial, found.deleted_transactions) == min(hiding)


def test_the_local_search_comes_close_to_the_optimum():
    totals = Counter()
    for seed in range(3):
        rows = random_baskets(seed, rows=600, items=10)
        problem = problem_of(rows, secrets_of(rows, 5))
        exact = programme.solve(problem, 60)
        found = search(problem, exact.tracked, exact.budget, np.random.default_rng(0))
        assert len(found) <= exact.budget
        blind = programme.fewest_deletions(problem, 60)
        for name, deleted in {"search": found, "exact": exact.deleted, "blind": blind}.items():
            result = score(problem, problem.without(deleted))
            assert result.hiding_failure == 0
            totals[name] += result.missing + result.artificial
    assert totals["exact"] <= totals["search"] <= totals["exact"] + 2 < totals["blind"]


@pytest.mark.parametrize("seed", range(6))
def test_tracking_counts_what_mining_again_would(seed):
    rows, rng = random_baskets(seed), np.random.default_rng(seed)
    problem = problem_of(rows, secrets_of(rows))
    tracked = tracking.track(problem, 30, with_doomed=True)
    for size in (0, 1, 10, 30):
        deleted = rng.choice(len(problem.candidates), size, replace=False)
        result = score(problem, problem.without(deleted))
        assert tracked.side_effects(problem, deleted) == result.missing + result.artificial


def test_a_problem_too_large_to_follow_is_still_hidden_but_not_called_optimal(monkeypatch):
    monkeypatch.setattr(tracking, "MOST_TABLE_CELLS", 100)
    rows = random_baskets(0)
    after, report = hide(rows, secrets_of(rows), SHARE)
    assert effects(rows, after, secrets_of(rows))[0] == 0
    assert not report.proven


@pytest.mark.parametrize("method", ["hybrid", "milp"])
def test_running_out_of_time_still_hides(method):
    rows = random_baskets(0)
    after, report = hide(rows, secrets_of(rows), SHARE, method, time_limit=1e-9)
    assert effects(rows, after, secrets_of(rows))[0] == 0
    assert not report.proven


def test_the_threshold_is_exact_and_falls_with_each_deletion():
    rows = [["a"]] * 7 + [["b"]] * 93  # in floating point, 0.07 × 100 is above 7
    assert len(hide(rows, [["a"]], 0.07)[0]) == 99
    rows = [["a"]] * 6 + [["b"]] * 4  # 4 of 8 is still half
    assert hide(rows, [["a"]], "50%")[0] == [["a"]] * 3 + [["b"]] * 4


@pytest.mark.parametrize("method", ["hybrid", "greedy", "items"])
def test_a_rare_secret_does_not_become_frequent(method):
    rows = [["a"]] * 12 + [["b"]] * 9 + [["c"]] * 9 + [["d"]] * 8
    after, report = hide(rows, [["a"], ["b"]], SHARE, method)
    assert report.already_hidden == 1
    assert not {("a",), ("b",)} & set(frequent(after))


def test_item_removal_empties_a_transaction_only_as_a_last_resort():
    rows = [["a"]] * 2 + [["a", "b"]] * 2 + [["c"]] * 6
    assert hide(rows, [["a"]], 0.3, "items")[0] == [["a"]] * 2 + [["b"]] * 2 + [["c"]] * 6


@pytest.mark.parametrize("method", METHODS)
def test_nothing_changes_if_nothing_sensitive_is_frequent(method):
    rows = [["a"], ["b"], ["b"]]
    assert hide(rows, [["a"], ["a", "b"]], 0.5, method)[0] == rows


@pytest.mark.parametrize("method", [method for method in METHODS if method != "items"])
def test_a_secret_in_every_transaction_needs_item_removal(method):
    rows = [["a", "b"], ["a", "c"]] * 3
    with pytest.raises(InputError, match="--method items"):
        hide(rows, [["a"]], 0.5, method)
    assert hide(rows, [["a"]], 0.5, "items")[1].score.removed_items == 4


def test_a_baseline_that_fails_to_hide_returns_no_transactions():
    rows = [[n % 20] for n in range(200)] + [["other"]] * 800
    with pytest.raises(HidingFailed) as failure:
        hide(rows, [[n] for n in range(20)], 0.01, "pso2dt")
    assert failure.value.report.score.hiding_failure > 0


def test_a_support_that_would_explode_is_refused(monkeypatch):
    with pytest.raises(InputError, match="raise `--min-support`"):
        hide([range(100)] * 10, [[1]], 0.5)
    monkeypatch.setattr(mining, "MOST_ITEMSETS", 50)  # many short itemsets, and no long one
    with pytest.raises(InputError, match="raise `--min-support`"):
        hide([[n] for n in range(100)], [[1]], 0.01)


@pytest.mark.parametrize(
    "change",
    [
        *({"min_support": s} for s in (0, -0.1, 2, "half", "1/0", math.nan, "1e999999999", 1e-9)),
        *({"sensitive": s} for s in ([], [["a"], []], ["a"], [["z"]])),
        *({"transactions": t} for t in ([], [[]], ["a b"], [1, 2])),
        {"method": "best"},
        {"time_limit": 0},
        {"seed": -1},
    ],
)
def test_bad_arguments_are_refused(change):
    good = {"transactions": [["a"], ["b"]], "sensitive": [["a"]], "min_support": 0.5}
    with pytest.raises(InputError):
        hide(**good | change)
