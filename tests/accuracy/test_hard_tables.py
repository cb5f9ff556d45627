"""Tables that defeat a plain noisy Lloyd's algorithm."""

import numpy as np
import pytest

from veil_core.encoding import STANDARD_DEVIATION
from veil_core.metrics import agreement
from veilcluster import PrivateKMeans

pytestmark = [
    pytest.mark.usefixtures("seeded_noise"),
    pytest.mark.filterwarnings("ignore::UserWarning"),  # some of these tables deserve the doubts
]

CORNERS = np.array([[1, 1, 0], [1, -1, 0], [-1, 0, 1], [-1, 0, -1]]) * 0.4


def mixture(sizes, means=CORNERS):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return means[labels] + np.random.default_rng(0).normal(0, 0.04, (len(labels), 3)), labels


def fitted(rows, k=4, bounds=(-1, 1), party=None, **settings):
    party = np.arange(len(rows)) % 3 if party is None else party
    return PrivateKMeans(k, bounds=bounds, **settings).fit(rows, party=party)


def recovers(model, labels):
    return agreement(model.labels_, labels).adjusted_rand > 0.95


def test_bounds_a_thousand_times_too_wide():
    rows, labels = mixture([3000] * 4)
    assert recovers(fitted(rows, bounds=(-300, 1700)), labels)


def test_standardising_restores_columns_that_generous_bounds_had_muted():
    rows, labels = mixture([5000] * 4)
    model = fitted(rows, bounds=([-1, -20, -5], [1, 60, 100]), standardise=True)
    found = model.findings_.model
    deviations = np.abs(found.prepared(found.encoding.encode(rows))).mean(axis=0)
    np.testing.assert_allclose(deviations, STANDARD_DEVIATION, rtol=0.3)
    assert recovers(model, labels)


def test_a_small_distant_cluster_gets_its_own_centre():
    far = np.array([0.9, 0.9, 0.9])
    rows, _ = mixture([7500] * 4 + [300], np.vstack([CORNERS, far]))
    assert np.linalg.norm(fitted(rows, k=5).cluster_centers_ - far, axis=1).min() < 0.2


def test_unequal_sites_that_each_hold_one_cluster():
    rows, labels = mixture([6000, 2000, 1000, 600])
    assert recovers(fitted(rows, party=labels), labels)


def test_a_gap_is_filled_with_the_mean_of_the_values_present():
    rows, _ = mixture([3000] * 4)
    rows[:, 0] += 0.4
    rows[::2, 0] = np.nan
    assert fitted(rows, epsilon=100).findings_.model.fill[0] == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("masking", ["groups", "joint"])
@pytest.mark.parametrize("epsilon", [0.001, 1000])
@pytest.mark.parametrize("rows", [np.full((50, 2), 0.3), np.eye(3), np.linspace(0, 1, 99)[:, None]])
def test_degenerate_tables_give_centres_within_the_bounds(rows, epsilon, masking):
    model = fitted(rows, k=5, epsilon=epsilon, masking=masking)
    assert model.cluster_centers_.shape == (5, rows.shape[1])
    assert np.abs(model.cluster_centers_).max() <= 1
    assert sum(release.share for release in model.findings_.releases) <= 1 + 1e-9


def test_a_centre_reaches_a_small_cluster_that_lies_a_hundred_spreads_away():
    rows = np.random.default_rng(0).normal(-0.5, 0.01, (40_000, 2))
    rows[:400] += 1
    assert np.abs(fitted(rows, k=2).cluster_centers_ - 0.5).max(axis=1).min() < 0.1


@pytest.mark.parametrize("missing", [0, 0.6])
def test_the_spread_of_a_tight_table_far_from_the_middle_is_found(missing):
    rng = np.random.default_rng(0)
    rows = rng.normal(0.5, 0.01, (12_000, 3))
    rows[rng.random(rows.shape) < missing] = np.nan
    assert fitted(rows, epsilon=100).findings_.spread < 2 * 0.01 * 3**0.5
