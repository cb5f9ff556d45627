import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, rand_score
from sklearn.metrics.cluster import contingency_matrix

from veil_core.errors import InputError
from veil_core.metrics import Agreement, agreement, agreement_of_table, contingency


@pytest.mark.parametrize("count", [1, 2, 3, 10, 500])
def test_the_indices_are_scikit_learns(count):
    rng = np.random.default_rng(count)
    for kinds in (1, 2, 7, 1000):
        a, b = rng.integers(-1, kinds - 1, count), rng.integers(3, size=count).astype(str)
        for other in (b, a, np.arange(count)):
            assert (contingency(a, other) == contingency_matrix(a, other)).all()
            found = agreement(a, other)
            assert found.rand == pytest.approx(rand_score(a, other))
            assert found.adjusted_rand == pytest.approx(adjusted_rand_score(a, other))


def test_no_rows_agree():
    assert agreement([], []) == agreement_of_table(np.zeros((2, 2))) == Agreement(1, 1)


def test_billions_of_rows():
    found = agreement_of_table(np.array([[9, 1], [1, 9]], np.int32) * 200_000_000)
    assert (found.rand, found.adjusted_rand) == pytest.approx((0.82, 0.64))


def test_fractional_counts_stay_in_range():
    rng = np.random.default_rng(0)
    for _ in range(500):
        found = agreement_of_table(rng.exponential(10 ** rng.uniform(-1, 1), rng.integers(1, 4, 2)))
        assert 0 <= found.rand <= 1 and -1 <= found.adjusted_rand <= 1


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="one label for every row"):
        agreement([1, 2], [1])
    for bad in (-1, np.nan):
        with pytest.raises(InputError, match="0 or more"):
            agreement_of_table(np.array([[bad, 3.0]]))
