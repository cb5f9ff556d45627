"""The fitted model: all that is needed to label rows, offline."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import model_validator
from pydantic_core import from_json

from veil_core.arrays import Floats, Ints
from veil_core.columns import Column
from veil_core.encoding import Encoding
from veil_core.errors import InputError
from veil_core.files import read_bytes
from veil_core.kernel import nearest
from veil_core.settings import validated
from veil_core.study import Table
from veil_core.wire import IntVector, Matrix, Message, Vector

FORMAT = 1
BATCH_ROWS = 16_384


class Map(Message):
    """A self-organising map, row by row, and the cluster of each unit."""

    shape: tuple[int, int]
    units: Matrix
    clusters: IntVector


class Model(Message):
    """Centres and units are encoded rows. Distances are taken after multiplying by `scales`."""

    format: Literal[1] = 1
    study: str
    private: bool  # false after a rehearsal, or without noise
    columns: dict[str, Column]
    table: Table
    fill: Vector  # stands in for missing values
    scales: Vector
    centres: Matrix
    limits: Vector | None = None  # a row farther than this from its centre fits no cluster
    map: Map | None = None

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        widths = {self.encoding.width, len(self.fill), len(self.scales), self.centres.shape[1]}
        if self.map:
            widths.add(self.map.units.shape[1])
            if not len(self.map.units) == len(self.map.clusters) == np.prod(self.map.shape) > 0:
                raise ValueError("the map's units do not match its shape")
        if len(widths) > 1 or not len(self.centres):
            raise ValueError("the centres do not match the columns")
        if self.limits is not None and len(self.limits) != len(self.centres):
            raise ValueError("there must be one limit for each centre")
        return self

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.columns)

    def prepared(self, rows: Floats) -> Floats:
        """Encoded rows as the model compares them: filled, centred and scaled."""
        offsets = rows - self.fill.astype(rows.dtype)
        offsets[np.isnan(offsets)] = 0
        offsets *= self.scales.astype(rows.dtype)
        return offsets

    def nearest(self, rows: Floats, prototypes: Floats) -> Ints:
        prototypes = self.prepared(prototypes)
        return np.concatenate([nearest(self.prepared(part), prototypes) for part in _parts(rows)])

    def labels(self, rows: Floats, flag_misfits: bool = False) -> dict[str, Ints]:
        found = [self._label(part, flag_misfits) for part in _parts(rows)]
        return {name: np.concatenate([part[name] for part in found]) for name in found[0]}

    def _label(self, rows: Floats, flag_misfits: bool) -> dict[str, Ints]:
        points, centres = self.prepared(rows), self.prepared(self.centres)
        labels = {"cluster": (clusters := nearest(points, centres))}
        if self.map:
            labels["som_cluster"] = self.map.clusters[
                nearest(points, self.prepared(self.map.units))
            ]
        if flag_misfits and self.limits is not None:
            blank = ~points.any(axis=1)
            blank[blank] = np.isnan(rows[blank]).all(axis=1)
            points -= centres.astype(points.dtype)[clusters]
            far = np.einsum("ij,ij->i", points, points) > self.limits[clusters] ** 2
            labels["fits_no_cluster"] = (far | blank).astype(np.int32)
        return labels


def _parts(rows: Floats) -> list[Floats]:
    return np.split(rows, range(BATCH_ROWS, len(rows), BATCH_ROWS))


def read_model(path: Path) -> Model:
    data = read_bytes(path)
    try:
        values = from_json(data)
        version = int(values["format"]) if "centres" in values else 0
    except (ValueError, TypeError, KeyError):
        version = 0
    if version < 1:
        raise InputError(f"{path}: not a veilcluster model; give a study's model.json")
    if version > FORMAT:
        raise InputError(f"{path}: written by a newer veilcluster; upgrade to open it")
    return validated(Model, values, str(path))
