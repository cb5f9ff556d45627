"""The Python API. Each statistical check fails by chance less than once in a million runs."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from veil_core.errors import InputError
from veil_party.ldp.mechanisms import Response, Unary, better_mechanism
from veilcluster.ldp import RandomizedResponse, UnaryEncoding

BOTH = pytest.mark.parametrize("kind", [RandomizedResponse, UnaryEncoding])
BLOOD = ["A", "B", "AB", "O"]
UNLIKELY = 1e-9


def fits(cells, chances):
    observed = np.bincount(cells, minlength=len(chances))
    return stats.chisquare(observed, len(cells) * np.array(chances)).pvalue > UNLIKELY


@pytest.mark.parametrize("size", [2, 3, 64, 1000])
@pytest.mark.parametrize("epsilon", [1e-4, 0.1, math.log(3), Fraction(1, 3), 8, 40, 1e4])
def test_the_odds_never_pass_e_to_the_epsilon(size, epsilon):
    response, unary = Response(size, epsilon), Unary(size, epsilon)
    for odds in (response.p / response.q, unary.p / unary.q * (1 - unary.q) / (1 - unary.p)):
        with localcontext(prec=60):
            spent = Fraction((Decimal(odds.numerator) / odds.denominator).ln())
        assert spent <= Fraction(epsilon)
        assert spent > 0.98 * min(epsilon, 30)


@pytest.mark.parametrize(("size", "truth"), [(2, 0), (2, 1), (5, 0), (5, 4)])
def test_responses_have_the_stated_chances_and_not_those_of_a_nearby_epsilon(size, truth):
    def chances(epsilon):
        odds = np.where(np.arange(size) == truth, math.exp(epsilon), 1)
        return odds / odds.sum()

    reports = RandomizedResponse(range(size), 1.0).randomize(np.full(400_000, truth))
    assert fits(reports, chances(1.0))
    assert not fits(reports, chances(0.93))
    assert not fits(reports, chances(1.07))


# At ε = 6 a bit is set less than once in 256 times, so only the draws that break ties set any.
@pytest.mark.parametrize("epsilon", [1.0, 6.0])
def test_unary_bits_are_independent_with_the_stated_chances(epsilon):
    def chances(epsilon):
        q = 1 / (math.exp(epsilon) + 1)
        return np.kron(np.kron([1 - q, q], [0.5, 0.5]), [1 - q, q])

    patterns = UnaryEncoding(range(3), epsilon).randomize(np.ones(4_000_000, int)) @ [4, 2, 1]
    assert fits(patterns, chances(epsilon))
    assert not fits(patterns, chances(0.97 * epsilon))
    assert not fits(patterns, chances(1.03 * epsilon))


@BOTH
def test_estimates_are_unbiased_and_their_standard_errors_true(kind):
    counts = np.arange(40) * 5
    mechanism, values = kind(range(40), 3.0), np.repeat(np.arange(40), counts)
    runs = [mechanism.estimate(mechanism.randomize(values)) for _ in range(200)]
    scores = np.array([(run["count"] - counts) / run["standard_error"] for run in runs])
    assert np.abs(scores.mean(axis=0)).max() < 0.6
    assert 0.93 < scores.std() < 1.07


def test_estimates_follow_the_formula():
    found = RandomizedResponse([False, True], math.log(3)).estimate([True] * 400 + [False] * 600)
    assert list(found.index) == [False, True]
    assert list(found.columns) == ["count", "standard_error"]
    assert found.to_numpy() == pytest.approx(np.array([[700, 750**0.5], [300, 750**0.5]]))


@pytest.mark.parametrize("size", [2, 4, 10, 11, 30, 500])
@pytest.mark.parametrize("epsilon", [0.1, 1.0, 3.0])
def test_the_better_mechanism_has_the_smaller_error(size, epsilon):
    def error(mechanism):
        return mechanism.standard_error(np.zeros(1), 1000)[0]

    least = min(error(Response(size, epsilon)), error(Unary(size, epsilon)))
    assert error(better_mechanism(size, epsilon)) == least


@BOTH
def test_no_seed_reaches_the_noise(kind):
    def run():
        np.random.seed(0)  # noqa: NPY002
        return kind(BLOOD, 1.0).randomize(["A"] * 200)

    assert not np.array_equal(run(), run())


@BOTH
@pytest.mark.parametrize(
    ("categories", "bad"),
    [
        ([False, True], 1),
        ([False, True], 1.0),
        ([False, True], "True"),
        ([False, True], None),
        ([0, 1], True),
        ([0, 1], "1"),
        ([0, 1], 7431),
        ([0, 1], 0.5),
        ([0, 1], math.nan),
        (BLOOD, "CANARY-7431"),
        (BLOOD, "a"),
        (BLOOD, b"A"),
        (BLOOD, ["A"]),
        (BLOOD, pd.NA),
    ],
)
def test_a_wrong_type_or_unknown_category_is_refused_and_not_shown(kind, categories, bad):
    with pytest.raises(InputError, match="position 2") as refusal:
        kind(categories, 1.0).randomize([*categories[:2], bad])
    assert "7431" not in str(refusal.value)


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, 1]),
        pd.Series([True, None], dtype="boolean"),
        np.ma.array([True, False], mask=[0, 1]),
        np.ones((2, 2), bool),
        pd.DataFrame({True: [True]}),
        {True: False},
        True,
    ],
)
def test_arrays_are_checked_as_strictly_as_lists(values):
    with pytest.raises(InputError):
        RandomizedResponse([False, True], 1.0).randomize(values)


@BOTH
@pytest.mark.parametrize("hold", [list, iter, np.array, pd.Series, pd.Categorical])
@pytest.mark.parametrize("categories", [BLOOD, [True, False], [30, -1, 7]])
def test_any_container_will_do(kind, hold, categories):
    mechanism = kind(categories, 50)
    found = mechanism.estimate(mechanism.randomize(hold([categories[1]] * 2000)))
    assert found["count"].idxmax() == categories[1]
    assert found["count"].drop(categories[1]).abs().max() < 1e-6


def test_a_report_does_not_betray_the_truth_by_its_type():
    reports = RandomizedResponse([1, 2, "refused"], 1.0).randomize([np.float32(1)] * 500)
    assert {type(report) for report in reports} == {int, str}


@BOTH
def test_nobody_gives_no_reports_and_no_counts(kind):
    mechanism = kind(BLOOD, 1.0)
    assert not mechanism.estimate(mechanism.randomize([])).to_numpy().any()


@BOTH
@pytest.mark.parametrize(
    ("categories", "epsilon"),
    [
        *((BLOOD, epsilon) for epsilon in (0, -1, 1e-12, math.inf, math.nan, "1", True, None)),
        *((listed, 1) for listed in ([], ["A"], ["A", "A"], "AB", {"A", "B"}, [True, 2], 4)),
        *((listed, 1) for listed in (["A", None], [1.0, math.nan], [[1], [2]])),
    ],
)
def test_bad_settings_are_refused(kind, categories, epsilon):
    with pytest.raises(InputError):
        kind(categories, epsilon)


def test_unary_reports_may_be_json_text_but_must_be_bits():
    mechanism, bits = UnaryEncoding(["A", "B"], 1.0), [[0, 1], [1, 1]]
    for same in (["[0, 1]", "[1,1]"], pd.Series(["[0,1]", "[1,1]"]), pd.DataFrame(bits)):
        assert mechanism.estimate(same).equals(mechanism.estimate(bits))
    for bad in ([[0, 2]], [[0, 1, 0]], [[0, 1], [1]], [0, 1], ["[0,2]"], ["(0,1)"], ["A"], [None]):
        with pytest.raises(InputError, match="2 bits"):
            mechanism.estimate(bad)
