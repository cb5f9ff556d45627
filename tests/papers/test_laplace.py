"""The noise on rows: exact, of the charged scale, and the same as OpenDP's."""

from fractions import Fraction

import numpy as np
import pytest
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_laplace
from opendp.metrics import l1_distance
from scipy import stats

from veil_party.gate import laplace, noise

NEVER_BY_CHANCE = 1e-9


def ours(scale, count):
    return noise.add_laplace(np.zeros(count, np.int64), scale)


def opendp(scale, count):
    space = vector_domain(atom_domain(T="i64")), l1_distance(T="i64")
    return np.array(make_laplace(*space, float(scale))(np.zeros(count, np.int64)))


def chance_of_one_source(first, second, scale):
    edges = np.unique(np.round(scale * np.array([-3, -2, -1, -0.4, 0, 0.4, 1, 2, 3]))) + 0.5
    counts = [np.bincount(np.searchsorted(edges, draws)) for draws in (first, second)]
    return stats.chi2_contingency(counts).pvalue


@pytest.mark.parametrize("scale", [10, 145_636])
def test_matches_opendp_and_a_scale_30_percent_off_does_not(scale):
    reference = opendp(scale, 15_000)
    assert chance_of_one_source(ours(scale, 200_000), reference, scale) > NEVER_BY_CHANCE
    for wrong in (0.7 * scale, 1.3 * scale):
        assert chance_of_one_source(ours(wrong, 200_000), reference, scale) < NEVER_BY_CHANCE


@pytest.mark.parametrize("scale", [1, 2, 3, 128, 129])
def test_every_integer_has_its_exact_probability(scale):
    draws, edge = ours(scale, 1_000_000), 7 * scale
    seen = np.bincount(np.clip(draws, -edge, edge) + edge)
    below = stats.dlaplace.cdf(np.arange(-edge, edge), 1 / scale)
    expected = np.diff(below, prepend=0, append=1) * len(draws)
    assert stats.chisquare(seen, expected).pvalue > NEVER_BY_CHANCE


def test_the_largest_scale_does_not_overflow():
    draws = ours(laplace.LARGEST_SCALE, 200_000) / laplace.LARGEST_SCALE
    assert stats.kstest(draws, "laplace").pvalue > NEVER_BY_CHANCE


def test_draws_do_not_depend_on_where_the_stream_is_cut(monkeypatch):
    def draws(at_once):
        source = iter(np.random.default_rng(0).bytes(100_000))
        monkeypatch.setattr(noise, "MOST_BYTES_AT_ONCE", at_once)
        monkeypatch.setattr(noise.os, "urandom", lambda n: bytes(next(source) for _ in range(n)))
        return ours(1000, 2000)

    assert np.array_equal(draws(1), draws(4096))


def test_scales_are_rounded_up():
    assert noise.laplace_scale(10, Fraction(3)) == 4
    assert ours(1.01, 100_000).std() == pytest.approx(stats.dlaplace.std(1 / 2), rel=0.05)


@pytest.mark.parametrize("scale", [0, -1, float("nan"), 2.0**45])
def test_a_scale_out_of_range_is_refused(scale):
    with pytest.raises(ValueError, match="Laplace scale"):
        ours(scale, 1)
