"""Which runs make up an evaluation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from veilcluster.experiments import iris, projection, secrecy, swarms
from veilcluster.experiments.datasets import SHIPPED, Dataset, shipped

Result = projection.Indices | secrecy.Secrecy | iris.Accuracy | swarms.Trial
Run = Callable[[], Sequence[Result]]

USUAL_ROWS, USUAL_WIDTH = 2000, 16  # the one stays at this while the other varies
EPSILONS = (1.0, 2.0, 4.0, 8.0, 16.0)
SPLITS = 100
SWARM_WIDTHS = (16, 12, 8, 4)


@dataclass(frozen=True)
class Preset:
    name: str
    repeats: int
    widths: tuple[int, ...]
    sizes: tuple[int, ...]
    swarm_problems: int  # for each masking and number of columns
    swarm_trials: int


QUICK = Preset("quick", 1, (4, 8, 16, 32, 64), (200, 2000, 20_000), 2, 3)
FULL = Preset("full", 5, (4, 8, 16, 32, 64, 128), (200, 1000, 5000, 20_000, 100_000), 20, 5)


def runs(preset: Preset, own_tables: Sequence[Dataset]) -> Iterator[Run]:
    for seed in range(preset.swarm_problems):
        for width in SWARM_WIDTHS:
            yield partial(swarms.run, swarms.Problem(width, "rows", seed, preset.swarm_trials))
            yield partial(swarms.run, swarms.Problem(width, "groups", seed, preset.swarm_trials))
    for epsilon in EPSILONS:
        yield partial(iris.at_epsilon, epsilon, SPLITS)
    tables = [*map(shipped, SHIPPED), *own_tables]
    for seed in range(preset.repeats):
        for table in tables:
            yield partial(projection.on_table, table, seed)
            yield partial(secrecy.compare_methods, table, seed)
        for width in preset.widths:
            yield partial(projection.on_gaussians, "columns", USUAL_ROWS, width, seed)
        for rows in preset.sizes:
            yield partial(projection.on_gaussians, "rows", rows, USUAL_WIDTH, seed)
