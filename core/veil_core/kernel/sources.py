"""Rows that can be added up per prototype, wherever they are kept."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from veil_core.arrays import Floats
from veil_core.kernel.rowwise import nearest


@dataclass(frozen=True)
class CellSums:
    """What the rows nearest to each prototype add up to."""

    sums: Floats
    weights: Floats
    cost: float

    def __add__(self, other: "CellSums") -> "CellSums":
        return CellSums(
            self.sums + other.sums, self.weights + other.weights, self.cost + other.cost
        )


class RowSource(Protocol):
    def cell_sums(self, prototypes: Floats) -> CellSums: ...


class LocalRows:
    def __init__(self, rows: Floats, weights: Floats | None = None) -> None:
        self._rows = np.asarray(rows, np.float64)
        self._weights = np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64)

    def cell_sums(self, prototypes: Floats) -> CellSums:
        cells, k = nearest(self._rows, prototypes), len(prototypes)
        sums = [np.bincount(cells, self._weights * column, k) for column in self._rows.T]
        cost = self._weights @ ((self._rows - prototypes[cells]) ** 2).sum(axis=1)
        weights = np.bincount(cells, self._weights, k).astype(float)
        return CellSums(np.column_stack(sums).astype(float), weights, float(cost))
