"""Start the fault matrix in a process of its own, which has never touched gRPC."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from veilcluster.rehearsal.role import end_session


@contextmanager
def matrix_process(preamble=""):
    """Yield a function that runs one case with one seed. `preamble` is Python that runs first."""
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "1",  # a short-lived role gains nothing from a heap for each thread
    }
    with subprocess.Popen(
        [sys.executable, "-P", "-c", f"{preamble}\nfrom deploy.matrix import main; main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
        start_new_session=True,
    ) as process:

        def run(case, seed):
            print(case, seed, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield run
        finally:
            end_session(process.pid)
