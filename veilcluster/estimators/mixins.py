"""What a fitted estimator can do, whether it was fitted privately or plainly."""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from veil_core.arrays import Floats, Ints
from veil_core.errors import InputError
from veil_core.kernel import LocalRows, nearest_if_finite
from veil_core.som import as_minisom

if TYPE_CHECKING:
    from minisom import MiniSom


def checked_rows(estimator: Any, X: ArrayLike, *, reset: bool, finite: bool = True) -> Floats:
    """X as floats. `reset` records its columns, as `fit` does; otherwise they must match.

    The kernel notices values that are not finite, so its callers can spare that pass over X.
    """
    if not reset:
        check_is_fitted(estimator)
    rows: Floats = validate_data(
        estimator, X, dtype=[np.float64, np.float32], reset=reset, ensure_all_finite=finite
    )
    return rows


def checked_weights(sample_weight: ArrayLike | None, rows: Floats) -> Floats | None:
    if sample_weight is None:
        return None
    weights: Floats = _check_sample_weight(sample_weight, rows, dtype=np.float64)
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must hold no negative weight, and not only zero weights.")
    return weights


def local_rows(rows: Floats, weights: Floats | None) -> LocalRows:
    source = LocalRows(rows, weights)
    if not source.suits_float32:
        _refuse(rows)
    return source


def _nearest(rows: Floats, prototypes: Floats) -> Ints:
    cells = nearest_if_finite(rows, prototypes)
    if cells is None:
        _refuse(rows)
    return cells


def _refuse(rows: Floats) -> NoReturn:
    assert_all_finite(rows, input_name="X")
    raise InputError("The distances in X are too large or too small for 32-bit floats. Rescale X.")


class CentresMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin):  # type: ignore[misc]
    """For estimators whose `fit` sets `cluster_centers_`."""

    cluster_centers_: Floats

    def predict(self, X: ArrayLike) -> Ints:
        """The index of each row's nearest centre."""
        return _nearest(checked_rows(self, X, reset=False, finite=False), self.cluster_centers_)

    def transform(self, X: ArrayLike) -> Floats:
        """Each row's distance to every centre."""
        rows = checked_rows(self, X, reset=False)
        origin = self.cluster_centers_.mean(axis=0)  # keeps digits for rows far from zero
        return np.asarray(euclidean_distances(rows - origin, self.cluster_centers_ - origin))

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the sum of squared distances to the nearest centres, so higher is better."""
        rows = checked_rows(self, X, reset=False, finite=False)
        source = local_rows(rows, checked_weights(sample_weight, rows))
        return -source.cell_sums(self.cluster_centers_).cost

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


class MapMixin(ClusterMixin):  # type: ignore[misc]
    """For estimators whose `fit` sets `weights_` and `unit_clusters_`.

    `weights_` has the shape (map rows, map columns, features), and `unit_clusters_` holds the
    cluster of each unit, in the shape of the map or flat.
    """

    weights_: Floats
    unit_clusters_: Ints

    def predict(self, X: ArrayLike) -> Ints:
        """The cluster of each row's nearest unit."""
        units = _nearest(checked_rows(self, X, reset=False, finite=False), self._units())
        return self.unit_clusters_.ravel()[units]

    def to_minisom(self) -> "MiniSom":
        """A copy of the map as a MiniSom, for its plots and measures."""
        check_is_fitted(self)
        height, width, _ = self.weights_.shape
        return as_minisom(self._units(), (height, width))

    def _units(self) -> Floats:
        return self.weights_.reshape(-1, self.weights_.shape[2])
