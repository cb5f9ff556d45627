"""What leaves a gate has the noise that was charged for, and these tests can tell if it has not."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from fixtures import cube_study, open_gate, table, with_parties
from veil_party.gate import gate as gate_module
from veil_party.gate.accounting import cost_of
from veil_party.gate.gate import WHOLE, bound
from veil_party.gate.queries import CellOffsets, Frame, Rows, Scatter

NEVER_BY_CHANCE = 1e-9
ORIGIN = Frame(origin=np.zeros(3))
MANY_CELLS = CellOffsets(
    frame=ORIGIN,
    prototypes=np.random.default_rng(0).normal(size=(2400, 3)),
    radii=np.ones(2400),
    spreads=np.ones(2400),
    count_weight=1,
    distance_weight=1,
)
NOBODY = table(np.empty((0, 3)))


def assert_only_this_scale_fits(draws, distribution, scale):
    def fit(factor):
        return stats.kstest(draws.ravel(), distribution(scale=scale * factor).cdf).pvalue

    assert fit(1) > NEVER_BY_CHANCE
    assert fit(0.7) < NEVER_BY_CHANCE
    assert fit(1.3) < NEVER_BY_CHANCE


def charged_deviation(study, query, share):
    return bound(query) / math.sqrt(2 * cost_of(study).rho * share)


@pytest.mark.parametrize(("masking", "rows_moved"), [("groups", 1), ("rows", 2)])
def test_sums_have_gaussian_noise_for_the_neighbour_rule(masking, rows_moved):
    study = cube_study(privacy={"masking": masking})
    sums = open_gate(study, NOBODY).sums("step", MANY_CELLS, WHOLE // 4, pooled=True)
    deviation = rows_moved * charged_deviation(study, MANY_CELLS, 0.25)
    assert_only_this_scale_fits(sums, stats.norm, deviation)


def test_the_scatter_has_noise_for_its_own_bound():
    study, query = cube_study(width=150), Scatter(frame=Frame(origin=np.zeros(150)), radius=1)
    sums = open_gate(study, table(np.empty((0, 150)))).sums("step", query, WHOLE, pooled=True)
    assert_only_this_scale_fits(sums, stats.norm, charged_deviation(study, query, 1))


def test_honest_parties_share_pooled_noise_but_not_their_own():
    study, keyrings = with_parties(cube_study(privacy={"honest_parties": 2}), ["a", "b"])
    gates = [open_gate(study, NOBODY, keyring) for keyring in keyrings]
    deviation = charged_deviation(study, MANY_CELLS, 0.5)
    pooled = sum(gate.sums("pooled", MANY_CELLS, WHOLE // 2, pooled=True) for gate in gates)
    assert_only_this_scale_fits(pooled, stats.norm, deviation)
    own = gates[0].sums("own", MANY_CELLS, WHOLE // 2, pooled=False)
    assert_only_this_scale_fits(own, stats.norm, deviation)


def test_every_number_of_every_row_has_laplace_noise(monkeypatch):
    monkeypatch.setattr(gate_module, "BATCH_ROWS", 1000)  # the last row is a batch by itself
    study, query = cube_study(privacy={"masking": "rows"}), Rows(frame=ORIGIN, radius=1.5)
    runs = np.array(
        [open_gate(study, table(np.zeros((1001, 3)))).rows("r", query) for _ in range(8)]
    )
    assert runs.shape == (8, 1001, 3)
    assert np.count_nonzero(runs == 0) < 3  # a row without noise would be three zeros in each run
    assert_only_this_scale_fits(runs, stats.laplace, 2 * 1.5 / float(cost_of(study).pure_epsilon))


def test_rows_leave_in_random_order():
    study = cube_study(privacy={"masking": "rows", "noise": False})
    rows = np.linspace(-1, 1, 3000).repeat(3).reshape(-1, 3)
    released = open_gate(study, table(rows)).rows("r", Rows(frame=ORIGIN, radius=4))
    assert abs(np.corrcoef(released[:, 0], rows[:, 0])[0, 1]) < 0.15
    np.testing.assert_allclose(np.sort(released, axis=0), rows, atol=1e-5)


def test_no_seed_reaches_the_noise():
    study, keyrings = with_parties(cube_study(seed=7), ["a", "b"])
    query, draws = Scatter(frame=ORIGIN, radius=1), set()
    for keyring in 2 * keyrings:
        np.random.seed(0)  # noqa: NPY002
        gate = open_gate(study, table(np.zeros((10, 3))), keyring)
        draws.add(gate.sums("step", query, WHOLE, pooled=True).tobytes())
    assert len(draws) == 4


@pytest.mark.parametrize("masking", ["groups", "rows"])
@pytest.mark.parametrize("epsilon", [0.001, 0.3, 1.0, 1000.0])
def test_the_charge_gives_the_promised_delta_by_an_independent_formula(epsilon, masking):
    cost = cost_of(cube_study(privacy={"epsilon": epsilon, "masking": masking}))
    rho, rest = float(cost.rho), epsilon - float(cost.pure_epsilon)

    def log_delta(log_order):  # Canonne, Kamath and Steinke 2020, corollary 13
        order = 1 + math.exp(log_order)
        return (order - 1) * (order * rho - rest) + order * math.log1p(-1 / order) - log_order

    best = optimize.minimize_scalar(log_delta, bounds=(-10, 16), method="bounded").fun
    assert 0.95e-6 < math.exp(best) <= 1.0001e-6
