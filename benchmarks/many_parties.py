"""A study with many parties over real gRPC and TLS, on loopback.

The coordinator is the real command, with its own Ray. The parties are threads, shared out over a
few processes. Each has its own keys, connection and ledger.

    python benchmarks/many_parties.py --parties 100 [--masking joint --honest-parties 100]
"""

import argparse
import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from veil_core.study import Study, read_study
from veil_party.site.attend import attend
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import read_site
from veilcluster.rehearsal.staging import stage

COLUMNS, CLUSTERS, PROCESSES = 8, 5, 2


def host(folder, names, address):
    """Run some of the parties in this process, and return each one's labels."""
    study = read_study(folder / "study.toml")

    def party(name):
        site = read_site(folder / f"{name}.site").model_copy(update={"coordinator": address})
        findings, table = attend(site, study, lambda step: None, lambda news: None)
        return findings.model.labels(table.features)["cluster"]

    with ThreadPoolExecutor(len(names)) as threads:
        return list(threads.map(party, names))


def show_faults(log):
    for line in log:
        if b'"fault"' in line:
            print(json.loads(line)["trace"], file=sys.stderr)


def write_tables(folder, names, rows):
    rng = np.random.default_rng(0)
    truth = rng.integers(CLUSTERS, size=(len(names), rows))
    points = rng.normal(rng.uniform(-0.6, 0.6, (CLUSTERS, COLUMNS))[truth], 0.12)
    header = ",".join(f"x{index}" for index in range(COLUMNS))
    for name, part in zip(names, points, strict=True):
        np.savetxt(folder / f"{name}.csv", part, "%.4f", ",", header=header, comments="")
    return {name: folder / f"{name}.csv" for name in names}, truth.ravel()


def measure(folder, options):
    names = [f"site-{number}" for number in range(options.parties)]
    tables, truth = write_tables(folder, names, options.rows)
    settings = {
        "name": "many",
        "privacy": {"masking": options.masking, "honest_parties": options.honest_parties},
        "clustering": {"k": CLUSTERS},
        "columns": {f"x{index}": {"bounds": [-1, 1]} for index in range(COLUMNS)},
    }
    stage(folder, Study.model_validate(settings), tables)
    command = [sys.executable, "-m", "veilcluster", "coordinator", "--listen", "127.0.0.1:0"]
    started = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as coordinator:
        try:
            address = json.loads(coordinator.stderr.readline())["address"]
            threading.Thread(target=show_faults, args=(coordinator.stderr,), daemon=True).start()
            shares = [(folder, list(part), address) for part in np.array_split(names, PROCESSES)]
            with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
                labels = np.concatenate(pool.starmap(host, shares, 1), axis=None)
            seconds = time.monotonic() - started
        finally:
            coordinator.terminate()
    sent = [sending for name in names for sending in Ledger(folder / f"{name}.ledger").sendings()]
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{options.parties} parties, {options.masking}: {seconds:.0f} s "
        f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU), {len(sent):,} envelopes, "
        f"{sum(sending.size for sending in sent) / 1e6:.0f} MB, "
        f"adjusted Rand {adjusted_rand_score(truth, labels):.3f} against the true clusters"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parties", type=int, default=100)
    parser.add_argument("--rows", type=int, default=500, help="at each party")
    parser.add_argument("--masking", default="groups")
    parser.add_argument("--honest-parties", type=int, default=1)
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), parser.parse_args())
