"""Accuracy at a given privacy, through the public estimators with their real noise.

    python benchmarks/accuracy.py FOLDER [SCENARIO...] [--runs N] [--tables NAME...]

FOLDER holds data/clusters/*.csv and accuracy/peers.csv. docs/benchmarks.md explains the measure.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from accuracy_cases import CASES, whole_studies
from accuracy_tables import HELD_OUT, excess, geometric_mean, read_peers, read_tables

SETTINGS = {
    "groups-3": (3, {}),
    "groups-1": (1, {}),
    "joint-10": (10, {"masking": "joint", "honest_parties": 9}),
}
SCENARIOS = [*SETTINGS, *CASES, "studies"]


def measure_cells(setting, tables, peers, runs):
    """Our mean cost beside the best peer's, for each table and ε."""
    parties, options = SETTINGS[setting]
    cells = peers.groupby(["dataset", "epsilon"], as_index=False).agg(
        plain_cost=("plain_cost", "first"), peer_cost=("cost", "min")
    )
    cells = cells[cells.dataset.isin(tables)]

    def mean_cost(table, epsilon):
        fits = (
            table.private_centres(table.dealt(parties), epsilon=epsilon, **options)
            for _ in range(runs)
        )
        return np.mean([table.cost(centres) for centres in fits])

    costs = [mean_cost(tables[cell.dataset], cell.epsilon) for cell in cells.itertuples()]
    return cells.assign(setting=setting, runs=runs, cost=costs)


def print_gains(cells):
    ours = excess(cells.cost, cells.plain_cost)
    cells = cells.assign(excess=ours, gain=excess(cells.peer_cost, cells.plain_cost) / ours)
    print(cells.pivot(index="dataset", columns="epsilon", values=["excess", "gain"]).round(3))
    held_out = cells.dataset.isin(HELD_OUT)
    parts = {"all": cells, "tuned": cells[~held_out], "held out": cells[held_out]}
    parts |= {f"ε = {epsilon}": part for epsilon, part in cells.groupby("epsilon")}
    for name, part in parts.items():
        if len(part):
            ahead = (part.cost < part.peer_cost).sum()
            print(f"{name}: gain {geometric_mean(part.gain):.2f}, ahead in {ahead} of {len(part)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--save", type=Path, help="a CSV file for the cells behind the gains")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")

    tables, measured = read_tables(arguments.folder, arguments.tables), []
    for name in arguments.scenarios or ["groups-3"]:
        print(f"\n== {name}", flush=True)
        if name in CASES:
            CASES[name](tables, arguments.runs)
        elif name == "studies":
            whole_studies(arguments.folder, tables, arguments.runs)
        else:
            peers = read_peers(arguments.folder)
            measured.append(measure_cells(name, tables, peers, arguments.runs))
            print_gains(measured[-1])
            if arguments.save:
                pd.concat(measured).to_csv(arguments.save, index=False)


if __name__ == "__main__":
    main()
