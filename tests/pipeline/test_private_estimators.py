import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from fixtures import blobs
from veil_core.errors import InputError
from veil_core.metrics import agreement
from veilcluster import PrivateKMeans, PrivateSOM

UNIT_ROWS, TRUTH = blobs(9000, width=4)
LOW, HIGH = np.array([0, -5, 1000, 0]), np.array([100, 5, 1001, 1e-3])
X = LOW + (UNIT_ROWS + 1) / 2 * (HIGH - LOW)
SITES = np.array(["north", "south", "east"])[np.arange(len(X)) % 3]

# Many of these tables are drowned on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"masking": "joint"},
        {"masking": "joint", "honest_parties": 3},
        {"honest_parties": 2},
        {"masking": "rows", "epsilon": 40},
    ],
)
def test_kmeans_finds_separated_clusters_in_the_units_of_x(settings):
    model = PrivateKMeans(3, bounds=(LOW, HIGH), **settings).fit(X, party=SITES)
    assert agreement(model.predict(X), TRUTH).adjusted_rand > 0.95
    means = np.array([X[model.labels_ == cluster].mean(axis=0) for cluster in range(3)])
    assert (np.abs(model.cluster_centers_ - means) / (HIGH - LOW)).max() < 0.15
    np.testing.assert_array_equal(model.transform(X).argmin(axis=1), model.labels_)


@pytest.mark.usefixtures("seeded_noise")
def test_the_som_finds_them_too_and_converts_to_minisom():
    model = PrivateSOM((6, 5), n_clusters=3, bounds=(-1, 1)).fit(UNIT_ROWS, party=SITES)
    assert model.weights_.shape == (6, 5, 4)
    assert agreement(model.predict(UNIT_ROWS), TRUTH).adjusted_rand > 0.95
    theirs = model.to_minisom()
    winners = [model.unit_clusters_[theirs.winner(row)] for row in UNIT_ROWS[:50]]
    np.testing.assert_array_equal(winners, model.labels_[:50])


@pytest.mark.usefixtures("seeded_noise")
def test_missing_values_are_filled_with_the_mean_of_those_present():
    rows = UNIT_ROWS.copy()
    rows[SITES == "east", 0] = np.nan
    model = PrivateKMeans(3, epsilon=50, bounds=(-1, 1)).fit(rows, party=SITES)
    np.testing.assert_allclose(model.findings_.model.fill, np.nanmean(rows, axis=0), atol=0.03)


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("masking", ["groups", "joint", "rows"])
@pytest.mark.parametrize("epsilon", [0.001, 1000])
def test_any_epsilon_gives_centres_within_the_bounds(epsilon, masking):
    model = PrivateKMeans(3, epsilon=epsilon, bounds=(-1, 1), masking=masking)
    centres = model.fit(UNIT_ROWS[:900], party=SITES[:900]).cluster_centers_
    assert centres.shape == (3, 4)
    assert np.abs(centres).max() <= 1


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("epsilon", [1, 1000])
@pytest.mark.parametrize(
    "rows", [np.zeros((500, 3)), np.ones((2, 3)), UNIT_ROWS[:500, :1], np.full((40, 2), np.nan)]
)
def test_degenerate_tables_never_make_a_study_fail(rows, epsilon):
    assert PrivateKMeans(4, epsilon=epsilon, bounds=(-1, 1)).fit(rows).labels_.shape == (len(rows),)
    assert np.isfinite(PrivateSOM((3, 3), epsilon=epsilon, bounds=(-1, 1)).fit(rows).weights_).all()


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_fit_warns_of_what_a_report_would():
    PrivateKMeans(3, bounds=(-1, 1)).fit(UNIT_ROWS, party=SITES)
    with pytest.warns(UserWarning, match="Noise has drowned"):
        PrivateKMeans(4, epsilon=0.02, bounds=(-1, 1)).fit(blobs(150, width=10, k=4)[0])
    with pytest.warns(UserWarning, match="No clear structure"):
        PrivateKMeans("1-3", bounds=(-1, 1)).fit(UNIT_ROWS[TRUTH == 0])


def test_every_fit_draws_fresh_noise():
    model = PrivateKMeans(3, bounds=(LOW, HIGH))
    assert not np.array_equal(model.fit(X).cluster_centers_, clone(model).fit(X).cluster_centers_)


@pytest.mark.usefixtures("seeded_noise")
def test_pipelines_and_data_frames():
    frame = pd.DataFrame(X, columns=["age", "score", "code", "dose"])
    pipeline = make_pipeline(FunctionTransformer(), PrivateKMeans(3, bounds=(LOW, HIGH)))
    labels = pipeline.fit(frame, privatekmeans__party=SITES).predict(frame)
    assert agreement(labels, TRUTH).adjusted_rand > 0.95
    with pytest.raises(ValueError, match="feature names"):
        pipeline[-1].predict(frame[frame.columns[::-1]])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bounds": None}, "public knowledge"),
        ({"bounds": (HIGH, LOW)}, "lower bound"),
        ({"bounds": (LOW[:2], HIGH[:2])}, "one number or 4"),
        ({"n_clusters": None}, "no default"),
        ({"n_clusters": 0}, "between 1 and"),
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": np.nan}, "epsilon"),
        ({"epsilon": np.inf}, "epsilon"),
        ({"delta": 0.5}, "delta"),
        ({"masking": "none"}, "masking"),
        ({"honest_parties": 4}, "only 3 parties"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        PrivateKMeans(**{"n_clusters": 3, "bounds": (LOW, HIGH)} | settings).fit(X, party=SITES)


def test_named_bounds_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcd"))
    bounds = tuple(pd.Series(end, frame.columns)[::-1] for end in (LOW, HIGH))
    model = PrivateKMeans(3, bounds=bounds).fit(frame)
    assert [column.low for column in model.findings_.model.columns.values()] == LOW.tolist()


def test_bounds_or_parties_that_could_be_misread_are_refused():
    with pytest.raises(InputError, match="a pair for each column"):
        PrivateKMeans(3, bounds=[(18, 100), (80, 220)]).fit(X[:, :2])
    with pytest.raises(InputError, match="missing for row 2"):
        PrivateKMeans(2, bounds=(-1, 1)).fit(UNIT_ROWS[:3], party=pd.Series(["a", None, "b"]))


REPEATABLE_NOISE = dict.fromkeys(
    ["check_fit_idempotent", "check_clustering", "check_estimators_data_not_an_array"],
    "it compares two fits, and no seed reaches the noise",
)


@pytest.mark.usefixtures("seeded_noise")
@parametrize_with_checks(
    [PrivateKMeans(2, bounds=(-5, 5)), PrivateSOM((2, 2), n_clusters=2, bounds=(-5, 5))],
    expected_failed_checks=lambda _: REPEATABLE_NOISE,
    xfail_strict=False,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
