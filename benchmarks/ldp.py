"""Speed and error of local privacy, beside other libraries, and the time of the two commands.

python benchmarks/ldp.py [--rows 1000000]

The other libraries are measured if they are installed:
pip install multi-freq-ldpy pure-ldp statsmodels
"""

import argparse
import math
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from veilcluster.ldp import RandomizedResponse, UnaryEncoding

EPSILON = math.log(3)
ROWS = 200_000
SLOW_ROWS = 20_000  # for those that take over ten microseconds a row
ROUNDS, RUNS = 5, 100
CASES = [(RandomizedResponse, 4), (RandomizedResponse, 64), (UnaryEncoding, 4), (UnaryEncoding, 64)]

STUDY = """
name = "speed"
[columns]
smoker = { categories = ["no", "yes"] }
blood = { categories = ["A", "B", "AB", "O"] }
age = { bounds = [0, 100] }
"""


def zipf(size, rows):
    shares = 1 / np.arange(1, size + 1)
    return np.random.default_rng(0).choice(size, rows, p=shares / shares.sum())


def contenders(kind, size):
    """Each library's way to randomise, and its input in the form that it takes fastest."""
    values, unary = zipf(size, ROWS), kind is UnaryEncoding
    listed = values.tolist()
    found = {"veilcluster": (kind(range(size), EPSILON).randomize, values)}
    with suppress(ImportError):
        from multi_freq_ldpy.pure_frequency_oracles.GRR import GRR_Client
        from multi_freq_ldpy.pure_frequency_oracles.UE import UE_Client

        def multi_freq(values):
            if unary:
                return [UE_Client(value, size, EPSILON, True) for value in values]
            return [GRR_Client(value, size, EPSILON) for value in values]

        found["multi-freq-ldpy"] = multi_freq, listed
    with suppress(ImportError):
        from pure_ldp.frequency_oracles import DEClient, UEClient

        options = {"index_mapper": lambda value: value} | ({"use_oue": True} if unary else {})
        client = (UEClient if unary else DEClient)(EPSILON, size, **options)
        found["pure-ldp"] = (
            lambda values: list(map(client.privatise, values)),
            listed[:SLOW_ROWS] if unary else listed,
        )
    return found


def rates(found):
    """Rows per CPU second: the best of several interleaved rounds."""
    best = dict.fromkeys(found, 0.0)
    for _ in range(ROUNDS):
        for name, (randomize, values) in found.items():
            start = time.process_time()
            randomize(values)
            best[name] = max(best[name], len(values) / (time.process_time() - start))
    return best


def errors(kind, size):
    """The RMSE of the estimated shares over many runs, and what the textbook formula gives."""
    values, mechanism, odds = zipf(size, ROWS), kind(range(size), EPSILON), math.exp(EPSILON)
    counts = np.bincount(values, minlength=size)
    misses = [
        mechanism.estimate(mechanism.randomize(values))["count"] - counts for _ in range(RUNS)
    ]
    if kind is UnaryEncoding:
        p, q = 0.5, 1 / (odds + 1)
    else:
        p, q = odds / (odds + size - 1), 1 / (odds + size - 1)
    variance = (counts * p * (1 - p) + (ROWS - counts) * q * (1 - q)) / (p - q) ** 2
    return math.sqrt(np.square(misses).mean()) / ROWS, math.sqrt(variance.mean()) / ROWS


def time_commands(folder, rows):
    smoker, blood = np.array(["no", "yes"]), np.array(["A", "B", "AB", "O"])
    table = {"smoker": smoker[zipf(2, rows)], "blood": blood[zipf(4, rows)], "age": zipf(90, rows)}
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    (folder / "site.toml").write_text('name = "one"\ntable = "table.csv"\n')
    for words in ("randomize study.toml --out reports.csv", "estimate study.toml reports.csv"):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "veilcluster", "ldp", *words.split()]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"ldp {words.split()[0]}, {rows:,} rows: {seconds:.1f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the commands' large table")
    options = parser.parse_args()
    for kind, size in CASES:
        speeds = rates(contenders(kind, size))
        measured, theory = errors(kind, size)
        print(f"{kind.__name__}, {size} categories")
        for name, rate in speeds.items():
            print(f"  {name:<16}{rate / 1e6:7.2f} million rows/s")
        print(f"  RMSE {measured:.5f}, {measured / theory:.3f} times the theory's", flush=True)
    for rows in (1000, options.rows):
        with tempfile.TemporaryDirectory() as folder:
            time_commands(Path(folder), rows)


if __name__ == "__main__":
    main()
