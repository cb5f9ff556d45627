"""One row never moves a sum by more than was charged. Gates without noise show the exact sums."""

from typing import get_args

import numpy as np
import pytest

from fixtures import NO_NOISE, blobs, cube_study, open_gate, table
from veil_core.study import Study
from veil_party.gate.gate import BATCH_ROWS, Gate, bound, sensitivity
from veil_party.gate.queries import Bearings, CellOffsets, Frame, Rows, Scatter, SumQuery
from veilcluster.direct import DirectStudy

COLUMNS = {
    "a": {"bounds": [-1, 100]},
    "b": {"bounds": [-100, 1]},
    "c": {"bounds": [1000, 1001]},
    "d": {"categories": ["x", "y", "z"]},
    "died": {"categories": [0, 1], "role": "outcome"},
}
STUDY = Study.model_validate({"name": "test", "clustering": {"k": 3}, "columns": COLUMNS})
NAN = np.nan
EXTREMES = [
    [100, -100, 1001, 2, 1],
    [-1, 1, 1000, 0, 0],
    [1e30, -1e30, 1e30, 1, 1],
    [NAN, NAN, NAN, NAN, NAN],
    [100, NAN, 1000, NAN, 1],
]


def encoded(values):
    values = np.asarray(values, float)
    return table(STUDY.encoding.encode(values[:, :4]), STUDY.outcome_encoding.encode(values[:, 4:]))


def ordinary_values(count):
    rows, truth = blobs(count)
    numbers = (rows + 1) / 2 * [101, 101, 1] + [-1, -100, 1000]
    return np.column_stack([numbers, truth, truth % 2])


def exact_sums(study, rows, queries):
    gate = open_gate(study.changed(privacy=NO_NOISE), rows)
    return [gate.sums(f"step/{i}", query, 1, pooled=True) for i, query in enumerate(queries)]


def length(change):
    return sum(int(entry) ** 2 for entry in change.ravel()) ** 0.5


@pytest.fixture(scope="module")
def asked():
    """Every query that real studies put to a gate."""
    queries, answer = [], Gate.sums

    def recording(gate, step, query, share, *, pooled):
        queries.append(query)
        return answer(gate, step, query, share, pooled=pooled)

    variants = [
        {},
        {"basis": {"matrix": np.eye(6)[:3].tolist()}},
        {"clustering": {"standardise": True}},
        {"privacy": {"epsilon": 4}},  # enough to search for small clusters
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Gate, "sums", recording)
        for variant in variants:
            DirectStudy(STUDY.changed(**variant), {"north": encoded(ordinary_values(3000))}).run()
    return queries


def test_these_tests_meet_every_kind_of_query(asked):
    assert {type(query) for query in asked} == set(get_args(get_args(SumQuery)[0]))


@pytest.mark.parametrize("extreme", EXTREMES)
def test_adding_or_replacing_an_extreme_row_stays_within_the_sensitivity(asked, extreme):
    values = ordinary_values(300)
    without = exact_sums(STUDY, encoded(values), asked)
    added = exact_sums(STUDY, encoded([*values, extreme]), asked)
    replaced = exact_sums(STUDY, encoded([*values, EXTREMES[1]]), asked)
    replacing = STUDY.changed(privacy={"masking": "rows"})
    for query, base, one, other in zip(asked, without, added, replaced, strict=True):
        assert length(one - base) <= sensitivity(STUDY, bound(query))
        assert length(one - other) <= sensitivity(replacing, bound(query))
    assert (
        max(length(a - b) / bound(q) for q, a, b in zip(asked, added, without, strict=True)) > 0.99
    )


@pytest.mark.parametrize("position", [0, 1, 15, 16, 255, 256, BATCH_ROWS - 1, BATCH_ROWS, -1])
def test_a_row_adds_the_same_integers_wherever_it_stands_among_near_ties(position):
    rng, study = np.random.default_rng(position + 1), cube_study(width=5)
    frame = Frame(origin=rng.normal(size=5), matrix=np.linalg.qr(rng.normal(size=(5, 5))).Q)
    prototypes = rng.normal(size=5) + 1e-7 * rng.normal(size=(9, 5))  # rounding picks the cell
    queries = [
        CellOffsets(
            frame=frame,
            prototypes=prototypes,
            radii=np.ones(9),
            spreads=np.ones(9),
            count_weight=1,
            distance_weight=1,
        ),
        Scatter(frame=frame, radius=0.7),
        Bearings(
            frame=frame,
            centres=prototypes,
            fences=np.linspace(1, 4, 9),
            lookouts=prototypes[::-1],
            rings=np.array([1.0, 3, 9]),
        ),
    ]
    rows, row = rng.uniform(-1, 1, (BATCH_ROWS + 77, 5)), np.ones((1, 5))
    without = exact_sums(study, table(rows), queries)
    alone = exact_sums(study, table(row), queries)
    together = exact_sums(study, table(np.insert(rows, position, row, axis=0)), queries)
    assert np.count_nonzero(without[0][:, -1]) > 1
    for base, own, both in zip(without, alone, together, strict=True):
        np.testing.assert_array_equal(both, base + own)


@pytest.mark.parametrize("seed", range(12))
def test_hostile_queries_neither_fail_nor_move_further(seed):
    rng, study = np.random.default_rng(seed), cube_study(width=4)

    def wild(*shape):
        return rng.uniform(-1, 1, shape) * 10.0 ** rng.choice([-30, 0, 8, 17])

    frame, radius = Frame(origin=wild(4), matrix=wild(4, 4)), 10.0 ** rng.uniform(-12, 12)
    queries = [
        CellOffsets(
            frame=frame,
            prototypes=wild(6, 4),
            radii=np.full(6, radius),
            spreads=10.0 ** rng.uniform(-12, 12, 6),
            count_weight=rng.choice([0, 1e3]),
            distance_weight=rng.choice([0, 1e3]),
        ),
        Scatter(frame=frame, radius=radius),
        Bearings(
            frame=frame,
            centres=wild(3, 4),
            fences=wild(3),
            lookouts=wild(2, 4),
            rings=np.sort(wild(4)),
        ),
    ]
    rows = rng.uniform(-1, 1, (50, 4))
    with np.errstate(all="ignore"):
        sums = [exact_sums(study, table(part), queries) for part in (rows, rows[1:])]
    for query, every, fewer in zip(queries, *sums, strict=True):
        assert length(every - fewer) <= bound(query)


def test_only_a_row_beyond_its_fence_gives_a_bearing_and_two_rings_share_it():
    origin, rings = np.zeros((1, 2)), np.array([0.2, 0.4, 0.8])
    query = Bearings(
        frame=Frame(origin=origin[0]), centres=origin, fences=[0.3], lookouts=origin, rings=rings
    )
    (sums,) = exact_sums(cube_study(width=2), table([[0.25, 0], [0, -0.6]]), [query])
    expected = [[0, 0], [0, -(0.5**0.5)], [0, -(0.5**0.5)]]
    np.testing.assert_allclose(sums.reshape(3, 2) / bound(query), expected, atol=1e-5)


def test_a_released_row_is_clipped_in_the_l1_norm():
    rows = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    gate = open_gate(cube_study(privacy=NO_NOISE), table(rows))
    released = gate.rows("rows", Rows(frame=Frame(origin=np.zeros(3)), radius=0.5))
    lengths = np.abs(np.float64(released)).sum(axis=1)
    assert 0.499 < lengths.max() <= 0.5
