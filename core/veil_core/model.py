"""The fitted model: all that is needed to label rows, offline."""

from collections import defaultdict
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
from veil_core.settings import validated
from veil_core.study import Table
from veil_core.wire import IntVector, Matrix, Message, Vector

FORMAT = 1
BATCH_ROWS = 1024  # so that the distances to a map's units stay in the cache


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
    other_columns: tuple[str, ...] = ()  # the rest of the study's, which a site file may also map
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
        search = _Search(self.prepared(prototypes))
        return np.concatenate([search.nearest(self.prepared(part)) for part in _parts(rows)])

    def labels(self, rows: Floats, flag_misfits: bool = False) -> dict[str, Ints]:
        centres = _Search(self.prepared(self.centres))
        # Single precision halves the time, and can only mistake a unit for one right beside it.
        units = _Search(self.prepared(self.map.units.astype(np.float32))) if self.map else None
        # Small integers, filled in place: a large site has little memory to spare.
        found: defaultdict[str, Ints] = defaultdict(lambda: np.empty(len(rows), np.int16))
        for number, part in enumerate(_parts(rows)):
            points, here = (
                self.prepared(part),
                slice(number * BATCH_ROWS, (number + 1) * BATCH_ROWS),
            )
            found["cluster"][here] = clusters = centres.nearest(points)
            if self.map and units:
                found["som_cluster"][here] = self.map.clusters[units.nearest(points)]
            if flag_misfits and self.limits is not None:
                offsets = points - centres.prototypes[clusters]
                far = np.einsum("ij,ij->i", offsets, offsets) > self.limits[clusters] ** 2
                found["fits_no_cluster"][here] = far | np.isnan(part).all(axis=1)
        return dict(found)


class _Search:
    """Nearest prototypes by a matrix product, since the kernel is slow to load for one pass."""

    def __init__(self, prototypes: Floats) -> None:
        self.prototypes = prototypes
        self._columns = np.ascontiguousarray(prototypes.T)
        self._halves = (prototypes**2).sum(axis=1) / 2

    def nearest(self, points: Floats) -> Ints:
        closeness = points @ self._columns
        closeness -= self._halves
        return np.asarray(closeness.argmax(axis=1), np.int32)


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
