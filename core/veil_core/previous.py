"""An earlier model's centres, as a later study holds them: in real units, and so in its hash."""

from collections.abc import Mapping

import numpy as np

from veil_core.arrays import Floats
from veil_core.columns import Column, category_key
from veil_core.encoding import Encoding
from veil_core.settings import Settings

ByCluster = tuple[float, ...]
Centres = ByCluster | dict[str, ByCluster]  # means, or the shares of each unordered category


class Previous(Settings):
    study: str
    centres: dict[str, Centres]
    from_data: bool = False  # as on a column: these centres carry no guarantee

    @classmethod
    def of(cls, study: str, encoding: Encoding, centres: Floats, private: bool) -> "Previous":
        real = encoding.decode(centres).T
        by_column = {
            name: _named(column, real[encoding.spans[name]])
            for name, column in encoding.columns.items()
        }
        return cls(study=study, centres=by_column, from_data=not private)

    def check(self, features: Mapping[str, Column], k: tuple[int, int]) -> None:
        if not self.centres:
            raise ValueError("previous.centres: is empty; write it with `veilcluster carry-over`")
        for name, given in self.centres.items():
            place = f"previous.centres.{name}"
            if name not in features:
                raise ValueError(f"{place}: the study does not cluster on this column; delete it")
            known = {category_key(category) for category in features[name].categories or ()}
            shares = given if isinstance(given, dict) else {}
            if (
                _has_shares(features[name]) != bool(shares)
                or set(map(category_key, shares)) - known
            ):
                raise ValueError(f"{place}: the column's kind or categories changed; delete it")
            for values in shares.values() or [given]:
                if k != (len(values), len(values)):
                    raise ValueError(
                        f"clustering.k: must be {len(values)}, as in [previous], so that the "
                        "clusters keep their numbers"
                    )

    def encoded(self, encoding: Encoding, fill: Floats) -> Floats:
        """The centres in a later study's encoding, with `fill` for the columns that are new."""
        parts = {name: _encoded(encoding.columns[name], c) for name, c in self.centres.items()}
        centres = np.tile(fill, (len(next(iter(parts.values()))), 1))
        for name, part in parts.items():
            centres[:, encoding.spans[name]] = part * encoding.weights[encoding.spans[name]]
        return centres


def _has_shares(column: Column) -> bool:
    return column.kind in ("binary", "categorical")


def _named(column: Column, real: Floats) -> Centres:
    if column.kind == "binary":
        real = np.vstack([1 - real, real])
    rounded = [tuple(float(f"{value:.7g}") for value in values) for values in real]
    if not _has_shares(column):
        return rounded[0]
    return dict(zip(map(str, column.categories or ()), rounded, strict=True))


def _encoded(column: Column, given: Centres) -> Floats:
    alone = Encoding({"": column})
    if not isinstance(given, dict):
        return alone.encode(np.array(given)[:, None], np.float64)
    keys = [category_key(category) for category in column.categories or ()]
    ranks = np.array([[keys.index(category_key(name))] for name in given], float)
    return np.asarray(np.array(list(given.values())).T @ alone.encode(ranks, np.float64))
