"""The fast engines with no privacy, as scikit-learn estimators."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from veil_core import som
from veil_core.arrays import Floats
from veil_core.errors import InputError
from veil_core.kmeans import lloyd, seed_centres
from veilcluster.estimators.mixins import (
    CentresMixin,
    MapMixin,
    checked_rows,
    checked_weights,
    local_rows,
)

Seed = int | np.random.Generator | np.random.RandomState | None


class KMeans(CentresMixin, BaseEstimator):  # type: ignore[misc]
    """K-means on rows that you may see in full. Nothing about the result is private.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++" or array of shape (n_clusters, n_features)
    n_init : int
        How many k-means++ starts to try. A given start is run once.
    max_iter : int
        The most steps from each start.
    tol : float
        Stop once a step lowers the inertia by no more than this share of it. (scikit-learn's
        `tol` bounds the centres' movement instead. At 0 the two agree.)
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_ : as in scikit-learn's KMeans
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        _require_counts(n_clusters=self.n_clusters, n_init=self.n_init, max_iter=self.max_iter)
        if not (isinstance(self.tol, Real) and self.tol >= 0):
            raise InputError(f"tol must be a number, 0 or more, not {self.tol!r}.")
        rows = checked_rows(self, X, reset=True, finite=False)
        _require_at_most(self.n_clusters, len(rows), "the number of rows, n_samples")
        weights = checked_weights(sample_weight, rows)
        source = local_rows(rows, weights)
        fits = (
            lloyd(source, start, self.max_iter, self.tol) for start in self._starts(rows, weights)
        )
        fit = min(fits, key=lambda fit: fit.cost)
        self.cluster_centers_, self.inertia_, self.n_iter_ = fit.centres, fit.cost, fit.steps
        self.labels_ = source.cells(fit.centres)
        return self

    def _starts(self, rows: Floats, weights: Floats | None) -> Iterable[Floats]:
        if isinstance(self.init, str) and self.init == "k-means++":
            rng = np.random.default_rng(self.random_state)
            return (seed_centres(rows, self.n_clusters, rng, weights) for _ in range(self.n_init))
        shape = (self.n_clusters, rows.shape[1])
        if np.shape(self.init) != shape:
            raise InputError(f'init must be "k-means++", or centres in an array of shape {shape}.')
        return [check_array(self.init, input_name="init")]


class SOM(MapMixin, BaseEstimator):  # type: ignore[misc]
    """A batch self-organising map of rows that you may see in full. It is not private.

    Parameters
    ----------
    shape : (int, int)
        The map's rows and columns.
    epochs : int
        Passes over the data.
    n_clusters : int or None
        Merge the units into this many clusters. With None each unit is its own cluster, numbered
        row by row.
    random_state : int, Generator, RandomState or None
        For the merging. The map itself involves no chance.

    Attributes
    ----------
    weights_ : array of shape (*shape, n_features)
    unit_clusters_ : array of the map's shape
    labels_ : the cluster of each row fitted
    """

    def __init__(
        self,
        shape: som.Shape = (10, 10),
        *,
        epochs: int = 10,
        n_clusters: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.shape = shape
        self.epochs = epochs
        self.n_clusters = n_clusters
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        if np.shape(self.shape) != (2,) or not all(map(_is_count, self.shape)):
            raise InputError(
                f"shape must be two whole numbers such as (10, 10), not {self.shape!r}."
            )
        _require_counts(epochs=self.epochs)
        if self.n_clusters is not None:
            _require_counts(n_clusters=self.n_clusters)
            _require_at_most(self.n_clusters, self.shape[0] * self.shape[1], "the number of units")
        rows = checked_rows(self, X, reset=True, finite=False)
        weights = checked_weights(sample_weight, rows)
        source = local_rows(rows, weights)
        start = som.plane_start(rows, self.shape, weights)
        units = som.train(source, start, self.shape, self.epochs)
        clusters = np.arange(len(units), dtype=np.int32)
        if self.n_clusters is not None:
            hits, rng = source.cell_sums(units).weights, np.random.default_rng(self.random_state)
            clusters[:] = som.merge_units(units, hits, self.n_clusters, rng)
        self.weights_ = units.reshape(*self.shape, -1)
        self.unit_clusters_ = clusters.reshape(self.shape)
        self.labels_ = clusters[source.cells(units)]
        return self


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _require_counts(**parameters: object) -> None:
    for name, value in parameters.items():
        if not _is_count(value):
            raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")


def _require_at_most(n_clusters: int, most: int, what: str) -> None:
    if n_clusters > most:
        raise InputError(f"n_clusters={n_clusters} exceeds {what}={most}. Ask for fewer clusters.")
