"""Masked rows: the speed of the noise, and the swarm's choice against the plain rule.

python benchmarks/rows.py TABLE.csv... (each with a `label` column, which gives k)
"""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from veil_core.findings import Selection
from veil_core.metrics import agreement
from veil_party.gate import noise
from veil_party.swarm.selection import plain_rule
from veilcluster.experiments.datasets import read_dataset
from veilcluster.experiments.running import run_study
from veilcluster.rehearsal.comparison import plain_kmeans

CELLS = 5_000_000


def cells_per_second():
    cells, seconds = np.zeros(CELLS, np.int32), []
    for _ in range(4):
        started = time.process_time()
        noise.add_laplace(cells, 145_636)  # the scale at ε = 16
        seconds.append(time.process_time() - started)
    return CELLS / min(seconds)


def select_plainly(study, figures, rng):
    components = np.flatnonzero(plain_rule(study, figures)[len(study.features) :])
    return Selection(columns=tuple(study.features), components=components.tolist(), progress=())


def adjusted_rand(dataset, reference, epsilon, seed):
    study = dataset.study(
        seed=seed,
        privacy={"masking": "rows", "epsilon": epsilon},
        clustering={"algorithms": ["kmeans"]},
    )
    model = run_study(study, dataset, parties=3).model
    return agreement(model.labels(dataset.rows)["cluster"], reference).adjusted_rand


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--epsilon", nargs="+", type=float, default=[4.0, 8.0, 16.0])
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    print(f"Laplace noise: {cells_per_second() / 1e6:.1f} million cells a second")
    print("Mean adjusted Rand index, swarm / plain rule, at ε =", *options.epsilon)
    table = []
    for path in options.tables:
        dataset = read_dataset(path, "label")
        reference = plain_kmeans(dataset.rows, dataset.k, np.random.default_rng(0))
        scores = np.empty((len(options.epsilon), 2, options.runs))
        for place, plain, seed in np.ndindex(scores.shape):
            rule = patch("veil_party.steps.basis.select", select_plainly)
            with rule if plain else nullcontext():
                score = adjusted_rand(dataset, reference, options.epsilon[place], seed)
            scores[place, plain, seed] = score
        table.append(scores.mean(axis=2))
        show(dataset.name, table[-1])
    if table:
        show("mean", np.mean(table, axis=0))


def show(name, pairs):
    print(f"{name:15}", *(f"  {swarm:.3f} / {plain:.3f}" for swarm, plain in pairs), flush=True)


if __name__ == "__main__":
    main()
