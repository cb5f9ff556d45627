import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from veil_core.kernel import LocalRows, nearest
from veil_core.kmeans import kmeans, lloyd, seed_centres
from veil_core.metrics import agreement


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("weighted", [False, True])
def test_lloyd_follows_scikit_learn(offset, weighted):
    rows = make_blobs(3000, 5, centers=18, cluster_std=4, random_state=0)[0] + offset
    weights = np.random.default_rng(0).random(3000) if weighted else None
    fit = lloyd(LocalRows(rows, weights), rows[:6], max_steps=7, tolerance=0)
    peer = KMeans(6, init=rows[:6], max_iter=7, tol=0).fit(rows, sample_weight=weights)
    assert fit.steps == 7
    assert fit.cost == pytest.approx(peer.inertia_, rel=1e-6)
    np.testing.assert_allclose(fit.centres - offset, peer.cluster_centers_ - offset, atol=1e-4)
    np.testing.assert_allclose(fit.weights, np.bincount(peer.labels_, weights))


def test_lloyd_stops_once_nothing_moves():
    rows = make_blobs(300, centers=3, cluster_std=0.1, random_state=0)[0]
    start = seed_centres(rows, 3, np.random.default_rng(0))
    assert lloyd(LocalRows(rows), start, tolerance=0).steps == 2


def test_many_separate_clusters_are_found():
    rows, labels = make_blobs(2000, 6, centers=40, cluster_std=0.2, random_state=1)
    fit = kmeans(rows, 40, np.random.default_rng(0), restarts=3)
    assert agreement(labels, nearest(rows, fit.centres)).adjusted_rand == 1


def test_empty_cells_are_put_to_use_even_if_the_heaviest_is_one_point():
    rows = np.vstack([[[50.0, 50.0]], np.random.default_rng(0).normal(size=(100, 2))])
    start = np.array([[50.0, 50.0], [0.0, 0.0], [900.0, 0.0]])
    fit = lloyd(LocalRows(rows, np.r_[1e4, np.ones(100)]), start)
    assert fit.weights.min() > 20


@pytest.mark.parametrize("distinct", [1, 3])
def test_fewer_distinct_rows_than_centres(distinct):
    points = np.random.default_rng(0).normal(size=(distinct, 2))
    fit = kmeans(np.repeat(points, 3, axis=0), 20, np.random.default_rng(0))
    assert fit.cost == pytest.approx(0, abs=1e-12)
    assert sorted(fit.weights)[-distinct:] == [3] * distinct
    np.testing.assert_allclose(fit.centres, points[nearest(fit.centres, points)], atol=1e-6)


def test_seeds_are_drawn_by_weight():
    rows, weights = np.array([[0.0], [1.0], [99.0]]), np.array([3.0, 1.0, 0.0])
    rng = np.random.default_rng(0)
    seeds = np.array([seed_centres(rows, 3, rng, weights)[:, 0] for _ in range(1000)])
    assert (seeds[:, 0] + seeds[:, 1] == 1).all() and seeds.max() == 1
    assert seeds[:, 0].mean() == pytest.approx(0.25, abs=0.05)


def test_read_only_inputs_give_the_same_fit():
    rows, weights = make_blobs(200, random_state=0)[0], np.linspace(1, 2, 200)
    start = rows[:3].copy()

    def fits():
        seeded = kmeans(rows, 3, np.random.default_rng(0), weights)
        return seeded.centres, lloyd(LocalRows(rows, weights), start).centres

    expected = fits()
    for array in (rows, weights, start):
        array.flags.writeable = False
    np.testing.assert_array_equal(fits(), expected)
    np.testing.assert_array_equal(start, rows[:3])
