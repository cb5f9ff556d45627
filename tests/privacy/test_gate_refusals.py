"""Whatever the lead asks, a gate keeps to the approved study."""

import numpy as np
import pytest

from fixtures import NO_NOISE, blobs, cube_study, open_gate, table, with_parties
from veil_core.errors import InputError, ProtocolError, Refused
from veil_party.gate.gate import WHOLE, Gate, check_sums_fit
from veil_party.gate.queries import Bearings, CellOffsets, Count, Frame, Rows, Scatter
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy

ROWS = table(blobs(200)[0])
ORIGIN = Frame(origin=np.zeros(3))


@pytest.mark.parametrize("seed", range(10))
def test_no_sequence_of_queries_and_restarts_overspends(seed):
    rng, ledger = np.random.default_rng(seed), Ledger()
    study, (keyring,) = with_parties(cube_study())
    answered, refusals = {}, 0
    for _ in range(60):
        gate = open_gate(study, ROWS, keyring, ledger)  # a restart before every query
        step = f"step/{rng.integers(25)}"
        share = int(rng.choice([-WHOLE, 0, 1, WHOLE // 10, WHOLE // 3, WHOLE, WHOLE + 1]))
        try:
            sums = gate.sums(step, Count(), share, pooled=bool(rng.integers(2)))
        except Refused:
            refusals += 1
        else:
            assert answered.setdefault(step, (share, sums.item())) == (share, sums.item())
    assert refusals
    assert all(share > 0 for share, _ in answered.values())
    assert sum(share for share, _ in answered.values()) <= WHOLE


def test_shares_add_up_exactly():
    gate = open_gate(cube_study(), ROWS)
    for step, share in enumerate([WHOLE // 10, 9 * WHOLE // 10]):
        gate.sums(str(step), Count(), share, pooled=True)
    with pytest.raises(Refused, match="more than is left"):
        gate.sums("one more", Count(), 1, pooled=True)


def test_a_step_is_answered_once():
    gate, query = open_gate(cube_study(), ROWS), Scatter(frame=ORIGIN, radius=1)
    first = gate.sums("basis", query, 1000, pooled=True)
    np.testing.assert_array_equal(gate.sums("basis", query, 1000, pooled=True), first)
    with pytest.raises(Refused, match="another query"):
        gate.sums("basis", Scatter(frame=ORIGIN, radius=2), 1000, pooled=True)


def test_rows_leave_once_and_only_in_a_study_of_rows():
    query = Rows(frame=ORIGIN, radius=1)
    with pytest.raises(Refused, match="does not release rows"):
        open_gate(cube_study(), ROWS).rows("rows", query)
    gate = open_gate(cube_study(privacy={"masking": "rows"}), ROWS)
    gate.rows("rows", query)
    with pytest.raises(Refused, match="more than is left"):
        gate.rows("rows again", query)


@pytest.mark.parametrize(
    "change",
    [
        {"frame": Frame(origin=np.zeros(4))},
        {"frame": Frame(origin=np.zeros(3), matrix=np.ones((3, 5)))},
        {"prototypes": np.zeros((2, 2))},
        {"prototypes": np.zeros((0, 3)), "radii": np.ones(0)},
        {"radii": np.ones(1)},
        {"radii": np.array([1.0, -1.0])},
        {"prototypes": np.zeros((10**6, 3)), "radii": np.ones(10**6)},
    ],
)
def test_a_query_out_of_range_is_refused(change):
    fields = {"frame": ORIGIN, "prototypes": np.zeros((2, 3)), "radii": np.ones(2)} | change
    query = CellOffsets(
        **fields, spreads=np.ones(len(fields["prototypes"])), count_weight=1, distance_weight=1
    )
    with pytest.raises(ProtocolError):
        open_gate(cube_study(), ROWS).sums("step", query, 1, pooled=True)


@pytest.mark.parametrize(
    "change",
    [
        {"fences": np.ones(1)},
        {"lookouts": np.zeros((1, 2))},
        {"rings": np.ones(1)},
        {"rings": np.ones(2)},
        {"rings": np.arange(1.0, 1000)},
    ],
)
def test_bearings_out_of_range_are_refused(change):
    points = np.zeros((2, 3))
    fields = {"centres": points, "fences": np.ones(2), "lookouts": points, "rings": [1.0, 2.0]}
    gate = open_gate(cube_study(), ROWS)
    gate.sums("sound", Bearings(frame=ORIGIN, **fields), 1, pooled=True)
    with pytest.raises(ProtocolError):
        gate.sums("step", Bearings(frame=ORIGIN, **fields | change), 1, pooled=True)


@pytest.mark.parametrize(
    ("privacy", "cause"),
    [
        (NO_NOISE, "no_noise"),
        ({"honest_parties": 2}, "honest_parties"),
        ({"epsilon": 1.01}, "epsilon"),
    ],
)
def test_a_study_outside_the_policy_costs_nothing(privacy, cause):
    study, (keyring, _) = with_parties(cube_study(privacy=privacy), ["a", "b"])
    ledger, policy = Ledger(), Policy(total_epsilon=1, maskings=("groups", "rows"))
    with pytest.raises(Refused, match=cause):
        Gate(ROWS, study, keyring, ledger, policy)
    assert ledger.total().epsilon(1e-6) == 0


def test_a_ring_too_small_for_the_public_bounds_is_refused_beforehand():
    check_sums_fit(cube_study(), parties=1000)
    with pytest.raises(InputError, match="overflow"):
        check_sums_fit(cube_study(privacy={"most_rows": 10**11}), parties=5)
    with pytest.raises(InputError, match="most_rows"):
        open_gate(cube_study(privacy={"most_rows": 199}), ROWS)
