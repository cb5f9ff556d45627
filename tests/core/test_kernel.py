import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from veil_core.kernel import CellSums, LocalRows, nearest, nearest_if_finite, project

SHAPES = [(1, 1, 1), (15, 3, 2), (17, 4, 5), (333, 7, 9), (100, 500, 3), (150, 2, 800)]
# Rows, columns and prototypes enough for several threads and for the search in 16-bit integers.
LARGE = (40_001, 21, 67)


def table(count, columns, k, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, columns)), rng.normal(size=(k, columns))


def squared_distances(rows, prototypes):
    return np.column_stack([((rows - prototype) ** 2).sum(axis=1) for prototype in prototypes])


def assert_nearest(cells, rows, prototypes):
    squares = squared_distances(rows, prototypes)
    assert (squares[np.arange(len(rows)), cells] <= squares.min(axis=1) * (1 + 1e-5) + 1e-9).all()


def assert_adds_up(source, rows, weights, prototypes):
    found, cells = source.cell_sums(prototypes), source.cells(prototypes)
    assert_nearest(cells, rows, prototypes)
    shares = np.bincount(cells, weights, len(prototypes))
    sums = np.column_stack([np.bincount(cells, weights * x, len(prototypes)) for x in rows.T])
    filled = shares > 0
    np.testing.assert_allclose(found.weights, shares, rtol=1e-7)
    np.testing.assert_allclose(
        found.sums[filled] / shares[filled, None], sums[filled] / shares[filled, None], 1e-7, 1e-5
    )
    cost = weights @ ((rows - prototypes[cells]) ** 2).sum(axis=1)
    assert found.cost == pytest.approx(cost, rel=1e-5)


def layouts(array):
    frozen = array.copy()
    frozen.flags.writeable = False
    return [frozen, np.asfortranarray(array), np.repeat(array, 2, axis=0)[::2]]


def near_ties(count, columns=9):
    rng = np.random.default_rng(1)
    prototypes = rng.normal(size=columns) + 1e-7 * rng.normal(size=(7, columns))
    return rng.normal(size=(count, columns)), prototypes, rng.normal(size=(columns, 5))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_nearest_and_project_agree_with_float64(shape, offset):
    rows, prototypes = table(*shape)
    cells = nearest(rows + offset, prototypes + offset)
    assert cells.dtype == np.int32
    assert_nearest(cells, rows + offset, prototypes + offset)
    projected = project(rows + offset, np.full(shape[1], offset), prototypes.T)
    assert projected.dtype == np.float32 and projected.flags.c_contiguous
    np.testing.assert_allclose(projected, rows @ prototypes.T, atol=1e-4)


def test_a_far_prototype_does_not_blur_the_near_ones():
    rows, prototypes = table(500, 3, 6)
    prototypes[0] = 1e9
    assert_nearest(nearest(rows, prototypes), rows, prototypes)


def test_ties_go_to_the_lowest_index():
    prototypes = np.array([[3.0], [1.0], [0.0], [1.0], [7.0], [3.0]])
    rows = np.array([[0.5], [1.0], [2.0], [5.0]])
    assert nearest(rows, prototypes).tolist() == [1, 1, 0, 0]
    assert LocalRows(rows).cells(prototypes).tolist() == [1, 1, 0, 0]


def test_a_rows_result_ignores_its_neighbours_and_its_place():
    rows, prototypes, matrix = near_ties(40_000)
    cells, projected = nearest(rows, prototypes), project(rows, prototypes[0], matrix)
    assert len(set(cells)) == len(prototypes)
    rng = np.random.default_rng(2)
    for size in (1, 15, 16, 17, 1000, 39_000):
        picks = rng.permutation(len(rows))[:size]
        batch = np.vstack([np.full((1, 9), 1e30), rows[picks], np.full((1, 9), np.nan)])
        assert (nearest(batch, prototypes)[1:-1] == cells[picks]).all()
        assert project(batch, prototypes[0], matrix)[1:-1].tobytes() == projected[picks].tobytes()


@pytest.mark.parametrize("centred", [False, True])
def test_layout_and_float_type_change_nothing(centred):
    rows, prototypes, matrix = near_ties(100, columns=8)
    if centred:  # float32 rows are then searched in place
        prototypes = np.vstack([prototypes, -prototypes, 2 * prototypes])
    rows = rows.astype(np.float32)
    for same in [*layouts(rows), rows.astype(np.float64)]:
        for same_prototypes in layouts(prototypes):
            assert (nearest(same, same_prototypes) == nearest(rows, prototypes)).all()
        assert (project(same, prototypes[0], matrix) == project(rows, prototypes[0], matrix)).all()
        assert LocalRows(same).cell_sums(matrix.T).cost == LocalRows(rows).cell_sums(matrix.T).cost


def test_threads_change_no_bit(monkeypatch):
    rows, prototypes = table(*LARGE)

    def results(source):
        cells = source.cell_sums(prototypes)
        arrays = nearest(rows, prototypes), project(rows, rows[0], prototypes.T), cells.sums
        return [array.tobytes() for array in arrays], cells.cost

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = results(LocalRows(rows))
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(results, [LocalRows(rows)] * 8)) == [alone] * 8


def test_a_fresh_process_keeps_to_its_thread_limit_and_imports_no_scikit_learn():
    script = (
        "import sys, threading, numpy as np, veil_core.som, veil_core.metrics\n"
        "veil_core.kernel.nearest(np.ones((200_000, 4)), np.ones((3, 4)))\n"
        "print(threading.active_count(), {'sklearn', 'minisom'} & set(sys.modules))"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == "1 set()"


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("shape", [(50, 3, 5), LARGE])
def test_values_that_are_not_finite_give_cells_in_range(bad, shape):
    rows, prototypes = table(*shape)
    assert (nearest_if_finite(rows, prototypes) == nearest(rows, prototypes)).all()
    spoilt_rows, spoilt_prototypes = rows.copy(), prototypes.copy()
    spoilt_rows[7, 1] = spoilt_prototypes[0, 1] = bad
    assert nearest_if_finite(spoilt_rows, prototypes) is None
    assert nearest(rows, spoilt_prototypes).min() > 0
    for some_rows in (rows, spoilt_rows):
        source = LocalRows(some_rows)
        for targets in (prototypes, spoilt_prototypes, np.full_like(prototypes, bad), prototypes):
            for cells in (nearest(some_rows, targets), source.cells(targets)):
                assert cells.min() >= 0 and cells.max() < len(prototypes)


def test_no_rows():
    rows, prototypes = table(0, 3, 2)
    assert nearest(rows, prototypes).shape == (0,)
    assert project(rows, prototypes[0], prototypes.T).shape == (0, 2)
    cells = LocalRows(rows).cell_sums(prototypes)
    assert cells.sums.tolist() == [[0] * 3] * 2 and not cells.weights.any() and cells.cost == 0


def test_shapes_that_do_not_fit_are_refused():
    rows, prototypes = table(5, 3, 2)
    for wrong in (prototypes[:, :2], prototypes[:0]):
        with pytest.raises(ValueError, match="columns"):
            nearest(rows, wrong)
        with pytest.raises(ValueError, match="columns"):
            LocalRows(rows).cell_sums(wrong)
    with pytest.raises(ValueError, match="columns"):
        project(rows, np.zeros(2), np.eye(2))
    with pytest.raises(ValueError, match="shape"):
        LocalRows(rows, np.ones(4))


@pytest.mark.parametrize("shape", [*SHAPES, LARGE])
def test_running_totals_follow_small_and_large_moves(shape):
    rows, prototypes = table(*shape)
    rng = np.random.default_rng(3)
    rows, prototypes, weights = rows + 1e6, prototypes + 1e6, rng.integers(3, size=len(rows)) / 3
    source = LocalRows(rows, weights)
    for step in (0, 0.001, 0.02, 5):
        prototypes = prototypes + step * rng.normal(size=prototypes.shape)
        assert_adds_up(source, rows, weights, prototypes)
    assert_adds_up(source, rows, weights, prototypes[:2])


@pytest.mark.parametrize("far", [1, 300, 1e9])
def test_large_tables_are_exact_with_close_prototypes_and_a_far_row(far):
    rows, _ = table(*LARGE)
    rows[0] *= far
    prototypes = rows[:66].copy()
    prototypes[33:] = prototypes[:33] * (1 - 3e-4)
    source = LocalRows(rows)
    for targets in (prototypes, prototypes[::-1]):
        assert_nearest(source.cells(targets), rows, targets)


def test_a_far_row_does_not_swamp_the_cost():
    rows, prototypes = table(200, 3, 4)
    rows[0] = prototypes[0] = 1e12
    assert_adds_up(LocalRows(rows), rows, np.ones(200), prototypes)


def test_a_heavy_row_leaves_no_trace_in_its_old_cell():
    rows, weights = np.array([[0.0], [4.1], [10.0]]), np.array([1e-9, 1e9 / 3, 1.0])
    source = LocalRows(rows, weights)
    for prototypes in ([[1.0], [9.0]], [[1.0], [5.0]], [[-9.0], [5.0]]):
        assert_adds_up(source, rows, weights, np.array(prototypes))


def test_shards_add_up_to_the_whole():
    rows, prototypes = table(300, 4, 5)
    whole = LocalRows(rows).cell_sums(prototypes)
    both = LocalRows(rows[:99]).cell_sums(prototypes) + LocalRows(rows[99:]).cell_sums(prototypes)
    assert isinstance(both, CellSums) and (both.weights == whole.weights).all()
    np.testing.assert_allclose(both.sums, whole.sums, atol=1e-4)
    assert both.cost == pytest.approx(whole.cost)
