import numpy as np
import pytest
from minisom import MiniSom
from sklearn.datasets import make_blobs

from veil_core import som
from veil_core.kernel import LocalRows, nearest
from veil_core.metrics import agreement


def trained(rows, shape, weights=None):
    return som.train(LocalRows(rows, weights), som.plane_start(rows, shape, weights), shape)


def test_the_start_spans_the_two_strongest_of_five_rotated_axes():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    rows = rng.normal(size=(20_000, 5)) * [0.5, 3.0, 0.1, 2.97, 1.0] @ axes + 100
    start = som.plane_start(rows, (4, 6))
    spread = ((start - rows.mean(axis=0)) @ axes.T).std(axis=0)
    np.testing.assert_allclose(spread, [0, 3, 0, 3, 0], atol=0.15)
    np.testing.assert_allclose(som.plane_start(rng.permutation(rows), (4, 6)), start)


def test_the_start_ignores_the_signs_that_the_library_gives_its_axes(monkeypatch):
    rows = make_blobs(100, 4, random_state=0)[0]
    start, eigh = som.plane_start(rows, (3, 3)), np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (eigh(matrix)[0], -eigh(matrix)[1]))
    np.testing.assert_array_equal(som.plane_start(rows, (3, 3)), start)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (3, 4)])
@pytest.mark.parametrize("rows", [np.ones((1, 3)), np.linspace(0, 1, 50)[:, None]])
def test_one_row_or_one_column(rows, shape):
    units = trained(rows, shape)
    assert units.shape == (shape[0] * shape[1], rows.shape[1])
    assert rows.min() - 1e-9 <= units.min() and units.max() <= rows.max() + 1e-9
    assert np.isfinite(som.u_matrix(units, shape)).all()


def test_a_weight_counts_as_repeated_rows():
    rows, repeats = make_blobs(90, 3, random_state=0)[0], np.arange(90) % 3
    expected = trained(np.repeat(rows, repeats, axis=0), (3, 4))
    np.testing.assert_allclose(trained(rows, (3, 4), repeats / 1.0), expected, atol=1e-5)


def test_a_step_is_minisoms_batch_step():
    rows, shape = make_blobs(200, 3, random_state=0)[0], (3, 5)
    units = som.plane_start(rows, shape)
    peer = MiniSom(*shape, 3, sigma=1.5, learning_rate=1)
    peer.get_weights()[:] = units.reshape(*shape, 3)
    peer.train_batch_offline(rows, 1)
    cells = LocalRows(rows).cell_sums(units)
    moved = som.batch_step(units, cells.sums, cells.weights, shape, 1.5)
    np.testing.assert_allclose(moved, peer.get_weights().reshape(-1, 3), atol=1e-5)


def test_units_that_no_row_reaches_stay():
    units, weights = np.arange(60.0)[:, None], np.eye(60)[0]
    moved = som.batch_step(units, -weights[:, None], weights, (1, 60), 0.5)
    assert moved[0] == -1 and moved[-1] == 59


def test_a_trained_map_is_ordered_fits_and_merges_into_the_clusters():
    rows, labels = make_blobs(2000, 5, centers=4, random_state=0)
    rows.flags.writeable = False
    shape = (6, 8)
    start = som.plane_start(rows, shape)
    start.flags.writeable = False
    units = som.train(LocalRows(rows), start, shape)
    cells = nearest(rows, units)
    error = som.quantisation_error(units, shape, rows)
    assert error == pytest.approx(np.linalg.norm(rows - units[cells], axis=1).mean())
    assert error < 0.8 * som.quantisation_error(start, shape, rows)
    assert som.topographic_error(units, shape, rows) < 0.15
    hits = np.bincount(cells, minlength=48)
    clusters = som.merge_units(units, hits - 0.5, 4, np.random.default_rng(0))
    assert hits.min() == 0 and len(clusters) == 48
    assert agreement(labels, clusters[cells]).adjusted_rand > 0.98
    walls = som.u_matrix(units, shape).ravel()
    assert walls[hits == 0].mean() > walls[hits > 20].mean()
