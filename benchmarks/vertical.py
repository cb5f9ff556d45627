"""Vertical studies: the centres' cost beside plain K-means, and the time to intersect ids.

python benchmarks/vertical.py FOLDER_OF_TABLES    # accuracy
python benchmarks/vertical.py                     # time
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from veil_core.kernel import LocalRows
from veil_core.metrics import agreement
from veil_core.study import Study
from veil_party.tables import read_table
from veilcluster.direct import DirectStudy

MAIN = ("wifi", "pendigits", "dry_bean", "htru2")
FURTHER = ("letter", "adult", "segment", "s1")
MOST_ROWS = 20_000
IDS = 100_000


def accuracy(path: Path, parties: int, runs: int) -> str:
    """Columns are dealt to the parties in turn, at ε = 4."""
    frame = pd.read_csv(path)
    frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
    k, names = frame.pop("label").nunique(), list(frame)
    study = Study.model_validate(
        {
            "name": path.stem,
            "partition": "vertical",
            "holdings": {f"p{turn}": names[turn::parties] for turn in range(parties)},
            "privacy": {"epsilon": 4},
            "clustering": {"k": k},
            "table": {"id": "id"},
            "columns": {n: {"bounds": [float(c.min()), float(c.max())]} for n, c in frame.items()},
        }
    )
    rows = study.encoding.encode(frame.to_numpy(float))
    frame["id"] = np.arange(len(frame))
    tables = {name: read_table(frame, study.at(name)) for name in study.holdings}
    plain = KMeans(k, n_init=10, random_state=0).fit(rows)
    figures = []
    for run in range(runs):
        direct = DirectStudy(study.changed(seed=run), tables)
        findings = direct.run()
        model, labelled = findings.model, direct.members["p0"].completed_table(findings)
        ideal = model.nearest(rows, model.centres)
        figures.append(
            [
                LocalRows(rows).cell_sums(model.centres).cost / plain.inertia_ - 1,
                agreement(ideal, plain.labels_).adjusted_rand,
                np.mean(model.nearest(labelled.features, model.centres) == ideal),
                findings.joining.accuracy["p0"],
            ]
        )
    excess, rand, right, stated = np.mean(figures, axis=0)
    return f"| `{path.stem}` | {parties} | {excess:.1%} | {rand:.2f} | {right:.0%} | {stated:.0%} |"


def whole_study_seconds() -> float:
    """`simulate` on two tables of 100,000 people, nine tenths of them in common."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for name, first in (("bank", 0), ("insurer", IDS // 10)):
            ids = np.arange(first, first + IDS)
            table = pd.DataFrame(rng.normal(ids[:, None] % 3, 0.3, (IDS, 4))).add_prefix(name)
            table.assign(id=ids).to_csv(Path(folder, f"{name}.csv"), index=False)
        command = "simulate bank.csv insurer.csv --vertical --id id -k 3 --epsilon 4"
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "veilcluster", *command.split()], cwd=folder, check=True
        )
        return time.perf_counter() - start


def main(folder: str | None = None) -> None:
    if folder is None:
        print(f"Two parties of {IDS:,} ids, the whole study: {whole_study_seconds():.0f} s")
        return
    cases = [(name, 2, 10) for name in MAIN] + [(name, 2, 3) for name in FURTHER]
    print("| Table | Parties | Cost above plain | Adjusted Rand | Labels right | Stated |")
    for name, parties, runs in [*cases, ("dry_bean", 3, 3), ("pendigits", 3, 3)]:
        print(accuracy(Path(folder, f"{name}.csv"), parties, runs), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
