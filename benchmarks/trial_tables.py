"""Tables in the cube for the benchmarks of results, and a study of three sites on one of them."""

from pathlib import Path

import numpy as np

from veil_core.study import Study
from veil_party.gate.queries import Batch
from veilcluster.direct import DirectStudy

SITES = 3
MOST_ROWS = 20_000


def in_cube(values):
    low, high = values.min(axis=0), values.max(axis=0)
    return np.float32((values - low) / np.where(high > low, high - low, 1) * 2 - 1)


def labelled_tables(folder):
    """Each CSV file's name, rows and number of classes. Its last column is the class."""
    for path in sorted(Path(folder).glob("*.csv")):
        values = np.random.default_rng(0).permutation(np.loadtxt(path, delimiter=",", skiprows=1))
        yield path.stem, in_cube(values[:MOST_ROWS, :-1]), len(np.unique(values[:, -1]))


def run_study(rows, k, epsilon=1.0, seed=0, som=(1, 2)):
    """The default budget plan. The map is tiny unless given: its noise is slow to draw."""
    settings = {
        "name": "trial",
        "seed": seed,
        "privacy": {"epsilon": epsilon},
        "clustering": {"k": k, "som": som},
        "columns": {f"x{j}": {"bounds": [-1, 1]} for j in range(rows.shape[1])},
    }
    tables = {f"site-{s}": Batch(rows[s::SITES], rows[s::SITES, :0]) for s in range(SITES)}
    return DirectStudy(Study.model_validate(settings), tables).run()
