"""K-means and a SOM with differential privacy, by the protocol that the commands run."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import euclidean_distances
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from veil_core.arrays import Floats, Ints
from veil_core.errors import InputError
from veil_core.findings import Findings
from veil_core.settings import validated
from veil_core.study import Masking, Study
from veil_party.estimation.checks import check
from veil_party.gate.queries import Batch
from veilcluster.direct import DirectStudy
from veilcluster.estimators.mixins import CentresMixin, MapMixin
from veilcluster.report.verdicts import verdicts

Bounds = tuple[ArrayLike, ArrayLike]


class _PrivateEstimator(BaseEstimator):  # type: ignore[misc]
    _algorithm: ClassVar[str]

    epsilon: float
    delta: float
    bounds: Bounds | None
    masking: Masking
    honest_parties: int
    standardise: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True
        tags.input_tags.allow_nan = True
        return tags

    def _run_study(
        self, X: ArrayLike, party: ArrayLike | None, **clustering: Any
    ) -> tuple[Study, Floats]:
        """Set `findings_`, and return the study and the encoded rows."""
        values = self._checked(X, reset=True)
        study = self._study(values.shape[1], clustering)
        rows = study.encoding.encode(values)
        self.findings_: Findings = DirectStudy(study, _deal(rows, party)).run()
        return study, rows

    def _study(self, width: int, clustering: dict[str, Any]) -> Study:
        names = list(getattr(self, "feature_names_in_", (f"x{index}" for index in range(width))))
        privacy = ("epsilon", "delta", "masking", "honest_parties")
        clustering |= {"algorithms": [self._algorithm], "standardise": self.standardise}
        settings = {
            "name": type(self).__name__,
            "seed": int(np.random.default_rng().integers(2**31)),
            "privacy": {name: _plain(getattr(self, name)) for name in privacy},
            "clustering": clustering | {"score": False},
            "columns": {
                name: {"bounds": pair}
                for name, pair in zip(names, _bound_pairs(self.bounds, names), strict=True)
            },
        }
        return validated(Study, settings, type(self).__name__)

    def _checked(self, X: ArrayLike, *, reset: bool) -> Floats:
        kinds = [np.float64, np.float32]
        values: Floats = validate_data(
            self, X, dtype=kinds, ensure_all_finite="allow-nan", reset=reset
        )
        return values

    def _encoded(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.findings_.model.encoding.encode(self._checked(X, reset=False))


class PrivateKMeans(CentresMixin, _PrivateEstimator):
    """K-means over one or several parties' rows, each protected by that party's own noise.

    `bounds` is a pair (low, high) of numbers or of one number for each column. They must be public
    knowledge, never read off `X`. Each column is scaled by its bounds, so that is also how
    `predict`, `transform` and `score` measure distance. NaN stands for a missing value.

    `cluster_centers_` (in the units of `X`) and `findings_` are (ε, δ)-private; `labels_` is not.
    Every `fit` spends ε again, and no seed reaches the noise.
    """

    _algorithm = "kmeans"

    def __init__(
        self,
        n_clusters: int | str | None = None,
        *,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        bounds: Bounds | None = None,
        masking: Masking = "groups",
        honest_parties: int = 1,
        standardise: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.epsilon = epsilon
        self.delta = delta
        self.bounds = bounds
        self.masking = masking
        self.honest_parties = honest_parties
        self.standardise = standardise

    def fit(self, X: ArrayLike, y: None = None, party: ArrayLike | None = None) -> Self:
        """`party` names the site of each row; without it there is one site."""
        if self.n_clusters is None:
            raise InputError('n_clusters has no default: give a number, or a range such as "2-8"')
        study, rows = self._run_study(X, party, k=_plain(self.n_clusters))
        model = self.findings_.model
        self.cluster_centers_ = model.encoding.decode(model.centres)
        self.labels_ = model.nearest(rows, model.centres)
        self._warn_of_doubts(study)
        return self

    def _warn_of_doubts(self, study: Study) -> None:
        """What a report would say first. The checks read released figures only."""
        checks = check(self.findings_, np.random.default_rng(study.seed))
        self.findings_ = self.findings_.model_copy(update={"checks": checks})
        for verdict in verdicts(study, self.findings_):
            warnings.warn(f"{verdict.headline} {verdict.detail}", stacklevel=3)

    def predict(self, X: ArrayLike) -> Ints:
        rows, model = self._encoded(X), self.findings_.model
        return model.nearest(rows, model.centres)

    def transform(self, X: ArrayLike) -> Floats:
        rows, model = self._encoded(X), self.findings_.model
        return np.asarray(euclidean_distances(model.prepared(rows), model.prepared(model.centres)))

    def score(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        squares = self.transform(X).min(axis=1) ** 2
        return -float(np.sum(squares * np.asarray(1 if sample_weight is None else sample_weight)))


class PrivateSOM(MapMixin, _PrivateEstimator):
    """A self-organising map under the guarantee and the conventions of `PrivateKMeans`.

    `weights_` has the shape (*shape, features), in the units of `X`. `predict` gives a row's
    unit or, with `n_clusters`, the cluster into which that unit was merged.
    """

    _algorithm = "som"
    # Without clusters, groups are grown as if for one cluster to this many units.
    _UNITS_PER_CLUSTER = 5

    def __init__(
        self,
        shape: tuple[int, int] = (10, 10),
        *,
        n_clusters: int | None = None,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        bounds: Bounds | None = None,
        masking: Masking = "groups",
        honest_parties: int = 1,
        standardise: bool = False,
    ) -> None:
        self.shape = shape
        self.n_clusters = n_clusters
        self.epsilon = epsilon
        self.delta = delta
        self.bounds = bounds
        self.masking = masking
        self.honest_parties = honest_parties
        self.standardise = standardise

    def fit(self, X: ArrayLike, y: None = None, party: ArrayLike | None = None) -> Self:
        """`party` names the site of each row; without it there is one site."""
        units, merged = int(np.prod(self.shape)), self.n_clusters is not None
        k = _plain(self.n_clusters) if merged else max(1, units // self._UNITS_PER_CLUSTER)
        _, rows = self._run_study(X, party, k=k, som=_plain(self.shape))
        model = self.findings_.model
        assert model.map is not None
        self.weights_ = model.encoding.decode(model.map.units).reshape(*model.map.shape, -1)
        clusters = model.map.clusters if merged else np.arange(units)
        self.unit_clusters_ = clusters.reshape(model.map.shape)
        self.labels_ = self._label(rows)
        return self

    def predict(self, X: ArrayLike) -> Ints:
        return self._label(self._encoded(X))

    def _label(self, rows: Floats) -> Ints:
        model = self.findings_.model
        assert model.map is not None
        return self.unit_clusters_.ravel()[model.nearest(rows, model.map.units)]


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's."""
    return np.asarray(value).tolist()


def _bound_pairs(bounds: Bounds | None, names: list[str]) -> list[tuple[float, float]]:
    if bounds is None:
        raise InputError(
            "give bounds=(low, high) from public knowledge; bounds read off the data would leak it"
        )
    if len(names) == 2 and isinstance(bounds, list) and np.ndim(bounds[0]):
        raise InputError(
            "with two columns a list of bounds could be a pair for each column; "
            "give a tuple, bounds=(lows, highs)"
        )
    try:
        low, high = (_by_column(end, names) for end in bounds)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"bounds must be (low, high), each one number or {len(names)}, in the order of the "
            "columns or under their names"
        ) from None
    room = np.where(low == high, np.maximum(np.abs(low), 1) * 1e-9, 0)  # for a constant column
    return list(zip((low - room).tolist(), (high + room).tolist(), strict=True))


def _by_column(end: Any, names: list[str]) -> Floats:
    """A Series or a dict is matched by name, unless it is merely numbered."""
    if hasattr(end, "keys") and any(isinstance(key, str) for key in end.keys()):  # noqa: SIM118
        end = [end[name] for name in names]
    return np.broadcast_to(np.asarray(end, float), len(names))


def _deal(rows: Floats, party: ArrayLike | None) -> dict[str, Batch]:
    if party is None:
        parts = [rows]
    elif np.shape(party) != (len(rows),):
        raise InputError(f"party must name one site for each of the {len(rows)} rows")
    else:
        site_of_row, sites = pd.factorize(np.asarray(party), sort=True)
        if site_of_row.min() < 0:
            raise InputError(f"party is missing for row {site_of_row.argmin() + 1}")
        parts = [rows[site_of_row == site] for site in range(len(sites))]
    return {f"party-{i}": Batch(part, part[:, :0]) for i, part in enumerate(parts, start=1)}
