"""The engine on Ray: one actor for each CPU of the cluster holds shards and runs tasks.

Ray itself is told not to restart or retry anything, since it would do so silently on an empty
actor. A lost actor is replaced here, and handed its shards again.
"""

import itertools
import math
import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from veil_coordinator.engine import Engine, Item, LocalShards, Result, Shards
from veil_coordinator.on_ray.start import ray_running
from veil_core.arrays import Floats
from veil_core.errors import StudyFailed
from veil_core.kernel import CellSums

MOST_LOSSES = 5  # of workers during one call
SHARD_ROWS = 2**17  # small enough to load the workers evenly
RESERVED_CPU = 0.001  # keeps workers off the coordinator's node, yet leaves room for replacements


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

    node: str
    actor: Any
    shards: defaultdict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))


class _RayEngine:
    def __init__(self) -> None:
        import ray

        self._ray = ray
        self._lock = threading.Lock()  # several studies share the workers
        self._owners = itertools.count()
        self._seats: list[_Seat] = []
        self.seats()

    def seats(self) -> list[_Seat]:
        """One for each CPU of the nodes that are alive now: nodes come and go."""
        alive = (node for node in self._ray.nodes() if node["Alive"])
        cpus = {node["NodeID"]: math.ceil(node["Resources"].get("CPU", 0)) for node in alive}
        with self._lock:
            self._seats = [seat for seat in self._seats if seat.node in cpus]
            for node in cpus.keys() - {seat.node for seat in self._seats}:
                self._seats += [_Seat(node, self._new_actor(node)) for _ in range(cpus[node])]
            if not self._seats:
                raise StudyFailed("no node of the Ray cluster offers a CPU")
            return list(self._seats)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        waiting, idle = list(enumerate(items))[::-1], self.seats()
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

    def drop(self, seats: list[_Seat], owner: int) -> None:
        with self._lock:
            for seat in seats:
                if seat.shards.pop(owner, None):
                    seat.actor.clear.remote(owner)

    def _replace(self, seat: _Seat, lost: Any) -> None:
        with self._lock:
            if seat.actor is lost:
                self._ray.kill(lost)
                seat.actor = self._new_actor(seat.node)
                for owner, references in seat.shards.items():
                    for reference in references:
                        seat.actor.add.remote(owner, reference)

    def _new_actor(self, node: str) -> Any:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        place = NodeAffinitySchedulingStrategy(node, soft=True)  # elsewhere, if its node is lost
        worker = self._ray.remote(_Worker)
        return worker.options(num_cpus=RESERVED_CPU, scheduling_strategy=place).remote()


class _RayShards:
    def __init__(self, engine: _RayEngine, owner: int) -> None:
        self._engine = engine
        self._owner = owner
        self._seats = engine.seats()
        self._rows = [0] * len(self._seats)

    def add(self, points: Floats, weights: Floats | None) -> None:
        for start in range(0, len(points), SHARD_ROWS):
            part = slice(start, start + SHARD_ROWS)
            lightest = self._rows.index(min(self._rows))
            shard = points[part], None if weights is None else weights[part]
            self._engine.hand(self._seats[lightest], self._owner, shard)
            self._rows[lightest] += len(shard[0])

    def cell_sums(self, prototypes: Floats) -> CellSums:
        calls = [
            self._engine.start(seat, "cell_sums", self._owner, rows, prototypes)
            for seat, rows in zip(self._seats, self._rows, strict=True)
            if rows
        ]
        sums: CellSums = reduce(operator.add, (result() for _, result in calls))
        return sums

    def clear(self) -> None:
        self._engine.drop(self._seats, self._owner)
        self._rows = [0] * len(self._rows)
