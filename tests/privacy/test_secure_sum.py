"""A pooled sum opens only when every party answered the same query."""

import numpy as np
import pytest

from fixtures import cube_study, open_gate, table, with_parties
from veil_core.study import Study
from veil_party.gate.gate import WHOLE, bound
from veil_party.gate.queries import Count, Frame, Scatter

NAMES = ["a", "b", "c"]
SHARE = WHOLE // 4


@pytest.fixture
def gates():
    study, keyrings = with_parties(cube_study(privacy={"honest_parties": 3}), NAMES)
    return [open_gate(study, table(np.zeros((1000, 3))), keyring) for keyring in keyrings]


def looks_random(term):
    return abs(term.item() / bound(Count())) > 10_000  # wrong about once in a billion


def test_the_sum_of_all_terms_opens_and_no_smaller_sum_does(gates):
    a, b, c = (gate.sums("size", Count(), SHARE, pooled=True) for gate in gates)
    assert (a + b + c).item() / bound(Count()) == pytest.approx(3000, abs=100)
    assert all(looks_random(term) for term in (a, b, c, a + b, a + c, b + c))


@pytest.mark.parametrize(("step", "share"), [("other", SHARE), ("size", SHARE + 1)])
def test_asking_one_party_for_another_step_or_share_opens_nothing(gates, step, share):
    terms = [gate.sums("size", Count(), SHARE, pooled=True) for gate in gates[:2]]
    assert looks_random(sum(terms) + gates[2].sums(step, Count(), share, pooled=True))


def test_asking_one_party_another_query_opens_nothing(gates):
    queries = [Scatter(frame=Frame(origin=np.zeros(3)), radius=r) for r in (1, 1, 1 + 1e-12)]
    total = sum(g.sums("s", q, SHARE, pooled=True) for g, q in zip(gates, queries, strict=True))
    assert np.abs(total / bound(queries[0])).max() > 1e6


def test_squares_of_a_million_large_balances_add_up():
    settings = {
        "name": "banks",
        "privacy": {"honest_parties": 5},
        "clustering": {"k": 2},
        "columns": {"balance": {"bounds": [0, 1_000_000]}},
    }
    study, keyrings = with_parties(Study.model_validate(settings), list("abcde"))
    rows = table(study.encoding.encode(np.full((200_000, 1), 999_000.0)))
    query = Scatter(frame=Frame(origin=np.zeros(1)), radius=1)
    total = sum(open_gate(study, rows, k).sums("s", query, WHOLE, pooled=True) for k in keyrings)
    assert total.item() / bound(query) == pytest.approx(1e6 * 0.998**2, rel=2e-3)
