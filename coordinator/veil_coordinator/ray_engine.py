"""The engine on Ray: one actor for each CPU of the cluster holds shards and runs tasks.

Ray itself is told not to restart or retry anything, since it would do so silently on an empty
actor. A lost actor is replaced here, and handed its shards again.
"""

import itertools
import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from veil_coordinator.engine import Engine, Item, LocalShards, Result, Shards
from veil_coordinator.ray_start import ray_running
from veil_core.arrays import Floats
from veil_core.errors import StudyFailed
from veil_core.kernel import CellSums

MOST_LOSSES = 5  # of workers during one call
SHARD_ROWS = 2**17  # small enough to load the workers evenly


@contextmanager
def ray_engine(address: str | None = None) -> Iterator[Engine]:
    with ray_running(address):
        yield _RayEngine()


class _Worker:
    def __init__(self) -> None:
        self._shards: defaultdict[int, LocalShards] = defaultdict(LocalShards)

    def run(self, function: Callable[[Item], Result], item: Item) -> Result:
        return function(item)

    def add(self, owner: int, shard: tuple[Floats, Floats | None]) -> None:
        self._shards[owner].add(*shard)

    def cell_sums(self, owner: int, rows: int, prototypes: Floats) -> CellSums:
        if self._shards[owner].rows != rows:  # nobody waits for `add`, so its failure shows here
            raise StudyFailed("a Ray worker could not load its share of the points")
        return self._shards[owner].cell_sums(prototypes)

    def clear(self, owner: int) -> None:
        self._shards.pop(owner, None)


@dataclass
class _Seat:
    """A place for one worker, and the shards that whoever takes it must hold."""

    actor: Any
    shards: defaultdict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))


class _RayEngine:
    def __init__(self) -> None:
        import ray

        self._ray = ray
        self._lock = threading.Lock()  # several studies share the workers
        self._owners = itertools.count()
        cpus = max(1, int(ray.cluster_resources().get("CPU", 1)))
        self.seats = [_Seat(self._new_actor()) for _ in range(cpus)]

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        waiting, idle = list(enumerate(items))[::-1], list(self.seats)
        running: dict[Any, tuple[int, _Seat, Callable[[], Any]]] = {}
        finished: dict[int, Result] = {}
        for wanted in range(len(items)):
            while wanted not in finished:
                while waiting and idle:
                    (index, item), seat = waiting.pop(), idle.pop()
                    reference, result = self.start(seat, "run", function, item)
                    running[reference] = index, seat, result
                (reference,), _ = self._ray.wait(list(running))
                index, seat, result = running.pop(reference)
                finished[index] = result()
                idle.append(seat)
            yield finished.pop(wanted)

    def shards(self) -> Shards:
        return _RayShards(self, next(self._owners))

    def start(self, seat: _Seat, method: str, *arguments: Any) -> tuple[Any, Callable[[], Any]]:
        """Begin a call. Returns its reference, and a function that sees it through."""
        errors = self._ray.exceptions

        def call() -> tuple[Any, Any]:
            with self._lock:
                return seat.actor, getattr(seat.actor, method).remote(*arguments)

        def result() -> Any:
            actor, reference = first
            for _ in range(MOST_LOSSES):
                try:
                    return self._ray.get(reference)
                except errors.RayActorError:
                    self._replace(seat, actor)
                    actor, reference = call()
            raise StudyFailed("Ray's workers keep dying; the cluster may be out of memory")

        first = call()
        return first[1], result

    def hand(self, seat: _Seat, owner: int, shard: tuple[Floats, Floats | None]) -> None:
        reference = self._ray.put(shard)
        with self._lock:
            seat.shards[owner].append(reference)
            seat.actor.add.remote(owner, reference)

    def drop(self, owner: int) -> None:
        with self._lock:
            for seat in self.seats:
                if seat.shards.pop(owner, None):
                    seat.actor.clear.remote(owner)

    def _replace(self, seat: _Seat, lost: Any) -> None:
        with self._lock:
            if seat.actor is lost:
                self._ray.kill(lost)
                seat.actor = self._new_actor()
                for owner, references in seat.shards.items():
                    for reference in references:
                        seat.actor.add.remote(owner, reference)

    def _new_actor(self) -> Any:
        # Reserving no CPU lets a replacement start on a cluster that has just lost a node.
        return self._ray.remote(_Worker).options(num_cpus=0, scheduling_strategy="SPREAD").remote()


class _RayShards:
    def __init__(self, engine: _RayEngine, owner: int) -> None:
        self._engine = engine
        self._owner = owner
        self._rows = [0] * len(engine.seats)

    def add(self, points: Floats, weights: Floats | None) -> None:
        for start in range(0, len(points), SHARD_ROWS):
            part = slice(start, start + SHARD_ROWS)
            lightest = self._rows.index(min(self._rows))
            shard = points[part], None if weights is None else weights[part]
            self._engine.hand(self._engine.seats[lightest], self._owner, shard)
            self._rows[lightest] += len(shard[0])

    def cell_sums(self, prototypes: Floats) -> CellSums:
        calls = [
            self._engine.start(seat, "cell_sums", self._owner, rows, prototypes)
            for seat, rows in zip(self._engine.seats, self._rows, strict=True)
            if rows
        ]
        sums: CellSums = reduce(operator.add, (result() for _, result in calls))
        return sums

    def clear(self) -> None:
        self._engine.drop(self._owner)
        self._rows = [0] * len(self._rows)
