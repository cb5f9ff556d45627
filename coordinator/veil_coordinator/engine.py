"""Where the coordinator's arithmetic runs. `on_ray` spreads it; this one stays in-process."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Protocol, TypeVar

from veil_core.arrays import Floats
from veil_core.kernel import CellSums, LocalRows

Item = TypeVar("Item")
Result = TypeVar("Result")


class Shards(Protocol):
    """Weighted points that arrive in parts. Each step moves only prototypes and sums."""

    def add(self, points: Floats, weights: Floats | None) -> None: ...

    def cell_sums(self, prototypes: Floats) -> CellSums: ...

    def clear(self) -> None: ...


class Engine(Protocol):
    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """A parallel map, with the results in order."""

    def shards(self) -> Shards: ...


class LocalShards:
    def __init__(self) -> None:
        self.rows = 0
        self._parts: list[LocalRows] = []

    def add(self, points: Floats, weights: Floats | None) -> None:
        self._parts.append(LocalRows(points, weights))
        self.rows += len(points)

    def cell_sums(self, prototypes: Floats) -> CellSums:
        return reduce(operator.add, (part.cell_sums(prototypes) for part in self._parts))

    def clear(self) -> None:
        self._parts.clear()
        self.rows = 0


class LocalEngine:
    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return map(function, items)

    def shards(self) -> Shards:
        return LocalShards()
