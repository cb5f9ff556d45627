"""Time and memory of reading a table, beside pandas, each in a fresh process with its imports.

python benchmarks/tables.py [ROWS] [--formats csv,parquet] [--no-pandas]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

NAMES = [f"x{index}" for index in range(16)]
ROWS_AT_ONCE = 250_000

# The sum touches every page of the encoded table, as a study would.
OURS = f"""
import sys, pathlib
from veil_core.study import Study
from veil_party.tables import read_table
columns = dict.fromkeys({NAMES}, dict(bounds=(-6, 6)))
study = Study(name="speed", clustering=dict(k=2), columns=columns)
read_table(pathlib.Path(sys.argv[1]), study).features.sum()
"""
PANDAS = """
import sys, pandas
read = pandas.read_csv if sys.argv[1].endswith("csv") else pandas.read_parquet
read(sys.argv[1]).to_numpy("float32").sum()
"""


def write(path, rows, with_ids=False):
    """The ids are pseudonyms of 32 characters."""
    random = np.random.default_rng(0)
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    kinds = dict.fromkeys(NAMES, pa.float64()) | ({"id": pa.string()} if with_ids else {})
    with writer(path, pa.schema(kinds)) as file:
        for start in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - start)
            columns = list(random.normal(size=(len(NAMES), count)).round(6))
            if with_ids:
                columns.append(random.bytes(16 * count).hex(" ", 16).split())
            file.write_table(pa.table(columns, list(kinds)))


def measure(code, path):
    """Seconds on the clock, seconds of CPU, and peak resident megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", code, path])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the reader failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--formats", default="csv,parquet")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-pandas", action="store_true")
    options = parser.parse_args()
    readers = {"veilcluster": OURS} | ({} if options.no_pandas else {"pandas": PANDAS})
    for suffix in options.formats.split(","):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"table.{suffix}")
            write(path, options.rows)
            runs = [[measure(c, path) for c in readers.values()] for _ in range(options.repeats)]
        for name, (clock, cpu, memory) in zip(readers, np.min(runs, axis=0), strict=True):
            print(f"{suffix:8} {name:12} {clock:6.2f} s {cpu:6.2f} s CPU {memory:6.0f} MB")


if __name__ == "__main__":
    main()
