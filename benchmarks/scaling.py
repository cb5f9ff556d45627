"""How time, memory and traffic grow with rows and parties, and what that predicts.

    python benchmarks/scaling.py [shapes] [memory] [model]

`shapes` and `memory` run `simulate`. `model` runs studies in one process, so that each role's
processor time and each link's bytes can be told apart, and fits lines to them.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from speed import BOUND, VEILCLUSTER, blob_study, write_sites
from speed_engines import blobs
from tables import write
from veil_party.gate.queries import Batch
from veilcluster.direct import DirectStudy

# Rows, columns and k.
SHAPES = [(50, 4, 2), (300_000, 16, 10), (3_000_000, 16, 10), (20_000, 500, 10), (200_000, 8, 500)]
LARGE_SITE = 20_000_000
PARTIES, ROWS = 1000, 10**9  # the study that is predicted


def measured(folder, arguments):
    """Seconds, and the peak resident megabytes of the largest process, this one included."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*VEILCLUSTER, *arguments], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(arguments)}")
    return time.perf_counter() - began, usage.ru_maxrss / 1e3


def shapes():
    for count, columns, k in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            arguments = write_sites(
                Path(folder), blob_study(columns, k), blobs(count, columns, k), 3
            )
            seconds, _ = measured(folder, arguments)
            print(f"{count:10,} × {columns:3}, k={k:3} {seconds:6.1f} s", flush=True)


def memory():
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "site.parquet"), LARGE_SITE, with_ids=True)
        Path(folder, "study.toml").write_text(blob_study(16, 10, table={"id": "id"}).to_toml())
        arguments = [
            "simulate",
            "site.parquet",
            "--study",
            "study.toml",
            "--parties",
            "1",
            "--no-compare",
        ]
        seconds, megabytes = measured(folder, arguments)
        print(f"{LARGE_SITE:,} × 16 with ids: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


class TimedStudy(DirectStudy):
    """Books processor time to whoever is handling an envelope, and otherwise to the lead."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seconds, self.bytes = Counter(), Counter()
        self._working, self._since = self.study.lead, time.process_time()

    def send(self, envelope):
        self.bytes.update(dict.fromkeys((envelope.sender, envelope.recipient), len(envelope.body)))
        self._hand_to(envelope.recipient)
        super().send(envelope)
        self._hand_to(envelope.sender)

    def _hand_to(self, name):
        now = time.process_time()
        self.seconds[self._working] += now - self._since
        self._working, self._since = name, now


def figures(masking, parties, rows_each):
    """A party's, the lead's and the coordinator's seconds, then the relay's megabytes."""
    honest = parties if masking == "joint" else 1
    study = blob_study(16, 10, privacy={"masking": masking, "honest_parties": honest})
    rows = blobs(parties * rows_each, 16, 10) / BOUND
    tables = {f"p{n}": Batch(part, part[:, :0]) for n, part in enumerate(np.split(rows, parties))}
    timed = TimedStudy(study, tables)
    timed.run()
    party = np.mean([timed.seconds[name] for name in timed.study.roster[1:]])
    traffic = sum(timed.bytes.values()) / 2e6
    return party, timed.seconds["p0"], timed.seconds["coordinator"], traffic


def model():
    """Fit a + b · a site's rows + c · parties + d · all rows, with rows in millions."""

    def terms(parties, rows_each):
        return 1, rows_each / 1e6, parties, parties * rows_each / 1e6

    runs = [(3, 50_000), (3, 500_000), (10, 50_000), (30, 50_000)]
    design = np.array([terms(*run) for run in runs])
    figures("groups", 2, 1000)  # loads the compiled code
    for masking in ("groups", "joint", "rows"):
        seen = np.array([figures(masking, *run) for run in runs])
        seen[:, 3] /= design[:, 2]
        names = "party s", "lead s", "coordinator s", "MB per party"
        for name, column in zip(names, seen.T, strict=True):
            used = 4 if name == "coordinator s" else 3  # nobody else handles all the rows
            fitted = nnls(design[:, :used], column)[0]
            ahead = fitted @ terms(PARTIES, ROWS / PARTIES)[:used]
            print(f"{masking:7}{name:14}{fitted.round(4)} → {ahead:,.1f}; saw {column.round(2)}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("memory", "shapes", "model"):  # memory first, while this is small
        {"shapes": shapes, "memory": memory, "model": model}[part]()
