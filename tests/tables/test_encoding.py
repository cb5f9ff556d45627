import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tables.samples import study_of

ENCODING = study_of(
    {
        "heavy": {"bounds": [10, 20], "weight": 2},
        "income": {"bounds": [10, 1000], "scale": "log"},
        "colour": {"categories": ["red", "green", "blue"]},
        "visits": {"bounds": [0, 99], "scale": "log"},
        "stage": {"categories": ["I", "II", "III"], "ordered": True},
        "sex": {"categories": ["f", "m"]},
        "seen": {"bounds": ["1970-01-01", "1970-01-11"]},
    }
).encoding
HOT = 0.5**0.5 / 2


def test_each_kind_maps_to_its_coordinates():
    values = np.array([[15, 100, 1, 9, 1, 0, 5], [99, 0, 2, 99, 2, 1, -3], [np.nan] * 7])
    expected = [[0, 0, 0, HOT, 0, 0, 0, -0.25, 0], [1, -0.5, 0, 0, HOT, 0.5, 0.5, 0.25, -0.5]]
    encoded = ENCODING.encode(values)
    assert_allclose(encoded, [*expected, [np.nan] * 9], atol=1e-7)
    assert_allclose(ENCODING.decode(encoded[0]), [15, 100, 0, 1, 0, 9, 1, 0, 5], rtol=1e-6)
    assert_allclose(np.linalg.norm(encoded[1]), ENCODING.reach, rtol=1e-6)


def test_a_row_encodes_alike_wherever_it_stands_and_stays_in_the_box():
    random = np.random.default_rng(0)
    values = random.lognormal(2, 3, (20_000, 7))
    values[:, [2, 4, 5]] = random.integers(0, [3, 3, 2], (20_000, 3))
    encoded = ENCODING.encode(values, np.float64)
    order = random.permutation(20_000)
    assert_array_equal(
        ENCODING.encode(np.asfortranarray(values[order]), np.float64), encoded[order]
    )
    assert_array_equal(
        [ENCODING.encode(row[None], np.float64)[0] for row in values[:99]], encoded[:99]
    )
    low, high = ENCODING.box
    assert ((low <= encoded) & (encoded <= high)).all()


def test_extreme_scales_fill_the_range():
    for low, high in (1e-300, 3e-300), (-8e307, 8e307), (1e15, 1e15 + 2):
        encoding = study_of({"x": {"bounds": [low, high]}}).encoding
        values = np.array([[-np.inf], [low], [low / 2 + high / 2], [high], [1.7e308]])
        assert_allclose(encoding.encode(values)[:, 0], [-1, -1, 0, 1, 1], atol=1e-7)
