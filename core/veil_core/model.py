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
BATCH_ROWS = 65_536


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
        cells, prototypes = np.empty(len(rows), np.int32), self.prepared(prototypes)
        for start in range(0, len(rows), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            cells[batch] = nearest(self.prepared(rows[batch]), prototypes)
        return cells

    def labels(self, rows: Floats) -> dict[str, Ints]:
        labels = {"cluster": self.nearest(rows, self.centres)}
        if self.map:
            labels["som_cluster"] = self.map.clusters[self.nearest(rows, self.map.units)]
        return labels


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
