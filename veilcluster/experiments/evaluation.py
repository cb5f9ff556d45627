"""Run the experiments in parallel, and write their report and figures."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import track

from veil_coordinator.engine import Engine
from veil_core.errors import InputError
from veil_party.tables import TableFormat
from veilcluster.experiments.datasets import SHIPPED, Dataset, read_dataset
from veilcluster.experiments.page import write_page
from veilcluster.experiments.plan import Preset, runs


def own_tables(paths: Sequence[Path], label: str | None, format: TableFormat) -> list[Dataset]:
    if bool(paths) != (label is not None):
        raise InputError("tables and --label go together: the label is their column of classes")
    tables, taken = [], set(SHIPPED)
    for path in paths:
        table = read_dataset(path, str(label), format)
        while table.name in taken:  # results are grouped by name
            table = replace(table, name=f"{table.name}'")
        taken.add(table.name)
        tables.append(table)
    return tables


def evaluate(preset: Preset, tables: Sequence[Dataset], engine: Engine, folder: Path) -> None:
    planned = list(runs(preset, tables))
    finished = engine.map(operator.call, planned)
    shown = track(finished, "Running the experiments", len(planned), console=Console(stderr=True))
    write_page(folder, preset, [result for results in shown for result in results])
