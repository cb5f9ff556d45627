import numpy as np
import pytest

from veil_core import som
from veil_core.kernel import LocalRows
from veil_core.kmeans import lloyd
from veil_core.swaps import with_swaps
from veil_party.estimation.covariance import denoised
from veil_party.estimation.distances import Sighting, Spread, weigh
from veil_party.estimation.estimates import Belief, likely_counts, trust_in
from veil_party.steps.lloyd import Groups
from veil_party.steps.merge import absorbing


def test_counts_stay_positive_and_follow_clear_evidence():
    counts = likely_counts([-1e9, -30, 0, 5000], noise=10, expected=100, firmness=2)
    assert counts[0] > 0
    assert (np.diff(counts) > 0).all()
    assert counts[-1] == pytest.approx(5000, rel=0.01)


def test_one_real_move_is_believed_among_many_that_are_noise():
    moves = np.random.default_rng(0).normal(size=(30, 8))
    moves[0] += 4
    trust = trust_in(moves, np.ones((30, 1)), np.ones(moves.shape))
    assert trust[0].min() > 0.8
    assert trust[1:].mean() < 0.35


def test_denoising_finds_the_axis_of_a_few_columns_among_many_idle_ones():
    axis = np.pad(np.full(4, 0.5), (0, 96))
    noise = np.random.default_rng(0).normal(0, 0.02, (100, 100))
    scatter = 0.8 * np.outer(axis, axis) + 0.002 * np.eye(100) + (noise + noise.T) / 2
    axes, variances = denoised(scatter, 0.02, np.full(100, 0.01), np.ones(100, bool))
    plain_error = 1 - (np.linalg.eigh(scatter)[1][:, -1] @ axis) ** 2
    assert 1 - (axes[:, variances.argmax()] @ axis) ** 2 < plain_error / 3
    assert variances.max() == pytest.approx(0.8, rel=0.15)


def test_a_centre_gets_back_the_rows_of_a_rejected_candidate():
    points, sizes = np.array([[0.0], [10], [12]]), np.array([900.0, 100, 300])
    groups = Groups(points, sizes, np.ones(3), np.zeros((3, 1)))
    centres = absorbing(groups[sizes != 300], groups[sizes == 300])
    assert centres.sizes.tolist() == [900, 400]
    assert centres.points.ravel().tolist() == [0, 11.5]


def test_swaps_leave_a_local_optimum():
    rows, weights = np.array([[0.0], [1], [10], [11], [20], [21]]), np.ones(6)
    stuck = lloyd(LocalRows(rows), rows[:3])
    assert stuck.cost > 100
    assert with_swaps(rows, weights, stuck, np.random.default_rng(0)).cost == pytest.approx(1.5)


@pytest.mark.parametrize(("offset", "deviation"), [(0.05, 0.5), (0.5, 0.5), (1.0, 0.05)])
def test_agreeing_directions_tell_an_offset_from_a_spread(offset, deviation):
    rows = np.random.default_rng(0).normal(offset, deviation, (5000, 8))
    distances = np.linalg.norm(rows, axis=1)
    sums = (rows / np.maximum(distances, 0.5)[:, None]).sum(axis=0)
    seen = Sighting(0.5, sums, 5.0, 2.0, np.log(distances / 2).sum(), 5.0)
    vague = Spread.one_of([Belief(0.0, 4.0)], np.ones(1))
    spread, log_per_move = weigh(seen, vague, Belief(5000, 25), square_offset=1.0)
    assert spread.belief.mean == pytest.approx(deviation * 8**0.5, abs=0.25 * distances.mean())
    np.testing.assert_allclose(np.exp(log_per_move.mean) * sums, offset, atol=0.02, rtol=0.2)


def test_untangling_mends_a_fold_and_leaves_a_sound_map_alone():
    shape, rows = (1, 8), np.linspace(0, 7, 200)[:, None]
    sound, folded = np.arange(8.0)[:, None], np.array([0.0, 1, 3, 2, 4, 7, 6, 5])[:, None]
    assert som.untangling(sound, shape, rows, np.ones(200)).tolist() == list(range(8))
    assert (folded[som.untangling(folded, shape, rows, np.ones(200))] == sound).all()
