"""The fast engines with no privacy, as scikit-learn estimators."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from veil_core import som
from veil_core.kernel import LocalRows, nearest
from veil_core.kmeans import lloyd, seed_centres
from veilcluster.estimators.mixins import CentresMixin, MapMixin, checked_rows, checked_weights


class KMeans(CentresMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        rows = checked_rows(self, X, reset=True)
        weights = checked_weights(sample_weight, rows)
        rng, source = np.random.default_rng(self.random_state), LocalRows(rows, weights)
        if isinstance(self.init, str):
            starts = [seed_centres(rows, self.n_clusters, rng, weights) for _ in range(self.n_init)]
        else:
            starts = [np.asarray(self.init, np.float64)]
        fits = (lloyd(source, start, self.max_iter, self.tol) for start in starts)
        fit = min(fits, key=lambda fit: fit.cost)
        self.cluster_centers_, self.inertia_, self.n_iter_ = fit.centres, fit.cost, fit.steps
        self.labels_ = nearest(rows, fit.centres)
        return self


class SOM(MapMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        shape: som.Shape = (10, 10),
        *,
        epochs: int = 10,
        n_clusters: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.shape = shape
        self.epochs = epochs
        self.n_clusters = n_clusters
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        rows = checked_rows(self, X, reset=True)
        start = som.plane_start(rows, self.shape)
        units = som.train(LocalRows(rows), start, self.shape, self.epochs)
        cells = nearest(rows, units)
        clusters = np.arange(len(units))
        if self.n_clusters is not None:
            hits = np.bincount(cells, minlength=len(units)).astype(float)
            rng = np.random.default_rng(self.random_state)
            clusters = som.merge_units(units, hits, self.n_clusters, rng)
        self.weights_ = units.reshape(*self.shape, -1)
        self.unit_clusters_ = clusters.reshape(self.shape)
        self.labels_ = clusters[cells]
        return self
