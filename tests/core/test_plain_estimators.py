import numpy as np
import pandas as pd
import pytest
from sklearn import cluster
from sklearn.datasets import load_iris, make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from veil_core.errors import InputError
from veilcluster import SOM, KMeans

IRIS = load_iris(as_frame=True).data


def expected_failures(estimator):
    if isinstance(estimator, KMeans):
        return {"check_sample_weight_equivalence_on_dense_data": "starts depend on the row order"}
    return {}


@parametrize_with_checks(
    [KMeans(3, n_init=2, random_state=0), SOM((4, 4), epochs=5, n_clusters=3, random_state=0)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_kmeans_answers_as_scikit_learns_does():
    rows = make_blobs(150, 4, centers=9, random_state=0)[0] + 1e6
    settings = {"n_clusters": 3, "init": rows[::50], "max_iter": 20, "tol": 0}
    weights = np.arange(150) % 4
    ours = KMeans(**settings).fit(rows, sample_weight=weights)
    peer = cluster.KMeans(**settings).fit(rows, sample_weight=weights)
    assert (ours.labels_ == peer.labels_).all() and (ours.predict(rows) == peer.labels_).all()
    assert ours.inertia_ == pytest.approx(peer.inertia_)
    assert ours.score(rows, sample_weight=weights) == pytest.approx(-peer.inertia_)
    distances = np.linalg.norm(rows[:, None] - peer.cluster_centers_, axis=2)
    np.testing.assert_allclose(ours.transform(rows), distances, atol=1e-5)


def test_a_pipeline_keeps_and_checks_column_names():
    pipeline = make_pipeline(StandardScaler(), KMeans(2)).set_output(transform="pandas")
    distances = pipeline.fit_transform(IRIS)
    assert isinstance(distances, pd.DataFrame) and list(distances) == ["kmeans0", "kmeans1"]
    with pytest.raises(ValueError, match="same order"):
        pipeline[-1].predict(IRIS[IRIS.columns[::-1]])


def test_minisom_finds_the_same_units():
    model = SOM((3, 5)).fit(IRIS)
    assert model.weights_.shape == (3, 5, 4)
    winners = np.array([model.to_minisom().winner(row) for row in IRIS.to_numpy()])
    assert (winners @ [5, 1] == model.predict(IRIS)).all()


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (KMeans(0), "n_clusters"),
        (KMeans(151), "n_clusters"),
        (KMeans(max_iter=2.5), "max_iter"),
        (KMeans(tol=np.nan), "tol"),
        (KMeans(init="random"), "init"),
        (KMeans(3, init=np.ones((2, 4))), "init"),
        (SOM(10), "shape"),
        (SOM((0, 3)), "shape"),
        (SOM(epochs=0), "epochs"),
        (SOM((2, 2), n_clusters=5), "n_clusters"),
    ],
)
def test_a_bad_parameter_is_named(model, named):
    with pytest.raises(InputError, match=named):
        model.fit(IRIS)


@pytest.mark.parametrize("model", [KMeans(3), SOM((2, 2))])
def test_distances_that_float32_cannot_square_are_refused(model):
    for scale in (1e-25, 1e25, 1e100):
        with pytest.raises(InputError, match="Rescale"):
            model.fit(IRIS * scale)
    with pytest.raises(InputError, match="Rescale"):
        model.fit(IRIS).predict(IRIS * 1e25)
