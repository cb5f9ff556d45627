"""`veilcluster predict` beside pandas and scikit-learn, as whole commands from CSV to CSV.

python benchmarks/predict.py [ROWS]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv

from trial_tables import run_study

WIDTH, K, REPEATS = 16, 8, 3
# It finds the K-means cluster alone; `predict` also finds the map's, and flags misfits.
BASELINE = """
import json, sys
import numpy as np, pandas as pd
from sklearn.metrics import pairwise_distances_argmin
model = json.load(open("model.json"))
rows = pd.read_csv("table.csv").clip(-1, 1).fillna(dict(zip(model["columns"], model["fill"])))
clusters = pairwise_distances_argmin(rows.to_numpy(), np.array(model["centres"]))
pd.DataFrame({"row": rows.index + 1, "cluster": clusters}).to_csv(sys.stdout, index=False)
"""
COMMANDS = {
    "predict": ["-m", "veilcluster", "predict", "model.json", "table.csv"],
    "pandas and scikit-learn": ["-c", BASELINE],
}


def clocks():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])


def timed(arguments, folder):
    before = clocks()
    subprocess.run([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return clocks() - before


def main(count):
    rng = np.random.default_rng(0)
    centres = rng.uniform(-0.6, 0.6, (K, WIDTH))
    rows = rng.normal(centres[rng.integers(K, size=count)], 0.1).clip(-1, 1).round(4)
    model = run_study(np.float32(rows[:20_000]), K, som=(10, 10)).model
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.json").write_text(model.model_dump_json())
        for size in (100, count):
            table = pyarrow.table(list(rows[:size].T), list(model.columns))
            pyarrow.csv.write_csv(table, Path(folder, "table.csv"))
            times = [[timed(each, folder) for each in COMMANDS.values()] for _ in range(REPEATS)]
            for name, (wall, cpu) in zip(COMMANDS, np.min(times, axis=0), strict=True):
                print(f"{size:9,} rows  {name:24}{wall:6.2f} s, {cpu:6.2f} s of CPU")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
