"""Every speed target, each beside its peer in one run. Use a quiet machine.

    pip install ".[benchmarks]"
    python benchmarks/speed.py [PART...] [--rounds N]

The contenders take turns and each keeps its best time. Compiling is done first, and timed apart.
"""

import argparse
import io
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from speed_engines import (
    Race,
    blobs,
    compile_seconds,
    exact_cost,
    kmeans_races,
    predict_races,
    som_races,
    take_turns,
)
from trial_tables import run_study
from veil_coordinator.clustering import cluster
from veil_coordinator.engine import LocalEngine
from veil_coordinator.on_ray.engine import ray_engine
from veil_core.job_messages import Points
from veil_core.model import read_model
from veil_core.study import Study

VEILCLUSTER = [sys.executable, "-m", "veilcluster"]
BOUND = 10  # the blobs stay well inside it

POOLED = """
import glob, numpy as np, pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
table = pd.concat(map(pd.read_parquet, sorted(glob.glob("*.parquet"))))
pca = PCA(0.95)
centres = KMeans(10, n_init=10).fit(pca.fit_transform(table)).cluster_centers_
np.save("centres.npy", pca.inverse_transform(centres))
"""
# It finds the K-means cluster alone; `predict` also finds the map's, and flags misfits.
PANDAS_PREDICT = """
import json, sys
import numpy as np, pandas as pd
from sklearn.metrics import pairwise_distances_argmin
model = json.load(open("model.json"))
rows = pd.read_csv("table.csv").clip(-1, 1).fillna(dict(zip(model["columns"], model["fill"])))
clusters = pairwise_distances_argmin(rows.to_numpy(), np.array(model["centres"]))
pd.DataFrame({"row": rows.index + 1, "cluster": clusters}).to_csv(sys.stdout, index=False)
"""
BARE_RAY = """
from veil_coordinator.on_ray.start import ray_running
with ray_running(None):
    pass
"""


def blob_study(columns, k, **sections):
    declared = {f"x{index}": {"bounds": [-BOUND, BOUND]} for index in range(columns)}
    study = Study.model_validate({"name": "speed", "clustering": {"k": k}, "columns": declared})
    return study.changed(**sections)


def write_sites(folder, study, rows, parties):
    """The arguments with which `simulate` runs the study on these rows."""
    names = [f"site-{number}.parquet" for number in range(parties)]
    for name, part in zip(names, np.array_split(rows, parties), strict=True):
        pyarrow.parquet.write_table(pyarrow.table(list(part.T), list(study.columns)), folder / name)
    (folder / "study.toml").write_text(study.to_toml())
    return ["simulate", *names, "--study", "study.toml", "--no-compare", "--out", "out"]


def command(folder, *words):
    return partial(subprocess.run, words, cwd=folder, capture_output=True, check=True)


def study_races(rounds):
    rows = blobs(3_000_000, 16, 10, np.float64)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command(folder, *VEILCLUSTER, "demo")()
        ours = command(folder, *VEILCLUSTER, *write_sites(folder, blob_study(16, 10), rows, 3))
        peer = command(folder, sys.executable, "-c", POOLED)
        seconds, _ = take_turns({"ours": ours, "peer": peer}, rounds)
        centres = read_model(folder / "out" / "model.json").centres * BOUND
        gap = exact_cost(rows, centres) / exact_cost(rows, np.load(folder / "centres.npy")) - 1
    work = "Private study, 3 × 1M × 16, k=10"
    yield Race(work, "scikit-learn", *seconds.values(), 2, gap < 0.02, f"cost {gap:+.2%}")


def predict_command_races(rounds):
    rows = (blobs(1_000_000, 16, 10, np.float64) / BOUND).round(4)
    model = run_study(np.float32(rows[:20_000]), 10, som=(10, 10)).model
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.json").write_text(model.model_dump_json())
        ours = command(folder, *VEILCLUSTER, "predict", "model.json", "table.csv")
        peer = command(folder, sys.executable, "-c", PANDAS_PREDICT)
        for count in (100, len(rows)):
            table = pyarrow.table(list(rows[:count].T), list(model.columns))
            pyarrow.csv.write_csv(table, Path(folder, "table.csv"))
            seconds, runs = take_turns({"ours": ours, "peer": peer}, rounds)
            found = [pd.read_csv(io.BytesIO(run.stdout))["cluster"] for run in runs.values()]
            differing = int((found[0] != found[1]).sum())
            work, agrees = f"predict command, {count:,} × 16", differing <= 1e-5 * count
            yield Race(work, "pandas", *seconds.values(), 2, agrees, f"{differing} labels differ")


def ray_races(rounds):
    """From the arrival of the first part to finished K-means and SOM."""
    rows, study = blobs(10_000_000, 8, 10), blob_study(8, 10)
    sample = Points(points=rows[:30_000])

    def cost_on(engine, parts):
        shards = engine.shards()
        for part in np.array_split(rows, parts):
            shards.add(part, None)
        centres = cluster(study, engine, shards, sample).partitions["10"].centres
        shards.clear()
        return centres

    with ray_engine() as engine:
        contenders = {
            "ray": partial(cost_on, engine, 20),
            "own": partial(cost_on, LocalEngine(), 1),
        }
        seconds, centres = take_turns(contenders, rounds + 1)
    gap = exact_cost(rows, centres["ray"]) / exact_cost(rows, centres["own"]) - 1
    work = "Coordinator, 10M × 8, on Ray"
    yield Race(work, "own threads", *seconds.values(), 0.8, abs(gap) < 1e-3, f"cost {gap:+.4%}")


def start_races(rounds):
    script = str(Path(sys.executable).with_name("veilcluster"))
    lines = [
        ("demo", "bare Ray", BARE_RAY, 1 / 4, rounds + 1),
        ("--help", "import numpy", "import numpy", 1 / 2, 5 * rounds),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for word, peer, code, target, repeats in lines:
            ours, theirs = (
                command(folder, script, word),
                command(folder, sys.executable, "-c", code),
            )
            seconds, _ = take_turns({"ours": ours, "peer": theirs}, repeats)
            times = f"{seconds['ours'] / seconds['peer']:.2f} times as long"
            yield Race(f"veilcluster {word}", peer, *seconds.values(), target, True, times)


def compile_line(rounds):
    yield "First fit: {:.1f} s to compile, {:.2f} s once cached".format(*compile_seconds())


PARTS = {
    "compile": compile_line,
    "kmeans": kmeans_races,
    "som": som_races,
    "predict": predict_races,
    "predict-command": predict_command_races,
    "study": study_races,
    "ray": ray_races,
    "start": start_races,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    options, all_agree = parser.parse_args(), True
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in options.parts or PARTS:
        for race in PARTS[part](rounds=options.rounds):
            print(race, flush=True)
            all_agree &= getattr(race, "agrees", True)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
