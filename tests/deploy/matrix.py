"""The fault matrix: its studies, and what must hold after each.

`python -m deploy.matrix` reads lines of `CASE SEED`, and answers each with a line of JSON. It loads
everything once and never opens a gRPC channel itself, so a role costs only a fork.
"""

import importlib
import json
import os
import random
import shutil
import sqlite3
import ssl
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from deploy.forking import settle_memory
from deploy.supervisor import LINK, Fault, Supervisor
from fixtures import blobs, cube_study
from veil_core.envelopes import COORDINATOR
from veil_core.transport import HASH_SHOWN
from veil_party.gate.accounting import cost_of
from veil_party.site.attend import check_allowed
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import read_site
from veilcluster import outputs
from veilcluster.direct import DirectStudy
from veilcluster.rehearsal.role import _session_members
from veilcluster.rehearsal.staging import stage

LEAD, SHIFTER, OTHER = NAMES = ("lead", "shifter", "other")
ROWS = 150
EPSILONS = (2.0, 8.0, 32.0)  # seeds take turns, since the budget decides the steps and rounds
LINGER_SECONDS = 40  # Ray's workers take a moment to notice a death; its agents would take a minute
IN_MEMORY = "/dev/shm"  # SIGKILL loses nothing that was written, so a disk would only slow it
LAZY_IMPORTS = (
    *("encodings.idna", "grpc._channel", "grpc._simple_stubs", "rich.status"),
    *("rich._emoji_codes", "veilcluster.terminal"),
)
VERTICAL = {
    "partition": "vertical",
    "holdings": {name: [f"x{index}"] for index, name in enumerate(NAMES)},
    "table": {"id": "id"},
}


@dataclass(frozen=True)
class Case:
    sections: dict
    wants: Callable[[Fault], bool] = lambda fault: True
    leaves_at: tuple[str, ...] = ()  # at one of these steps, the last party dies and stays away
    on_ray: bool = False

    def study(self, seed=0):
        privacy = {"epsilon": EPSILONS[seed % len(EPSILONS)]}
        study = cube_study(clustering={"algorithms": ["kmeans"]}, privacy=privacy, seed=seed)
        return study.changed(**self.sections)


def late_and_central(fault):
    late = ("absent", "cluster", "finish")
    return fault.victim in (LEAD, COORDINATOR, LINK) and fault.step in late


CASES = {
    "groups": Case({"clustering": {"algorithms": ["kmeans", "som"], "som": [3, 3]}}),
    "joint": Case({"privacy": {"masking": "joint", "honest_parties": 3}}),
    "rows": Case({"privacy": {"masking": "rows"}}),
    "vertical": Case(VERTICAL),
    "halted": Case(
        {"privacy": {"honest_parties": 2}},
        lambda fault: False,
        leaves_at=("size", "points", "mask", "refinement", "finish"),
    ),
    "left out": Case(
        {"attendance": {"may_miss": 1}},
        late_and_central,
        leaves_at=("size", "points", "mask", "refinement", "finish"),
    ),
    "on Ray": Case(
        {}, lambda fault: fault == Fault(COORDINATOR, "cluster", "own reply unstored"), on_ray=True
    ),
}


def staged(folder, study):
    points = blobs(ROWS * len(NAMES))[0]
    tables = {name: folder / f"{name}.csv" for name in NAMES}
    for index, path in enumerate(tables.values()):
        if study.is_vertical:
            header, part = f"id,x{index}", np.column_stack([range(ROWS), points[:ROWS, index]])
        else:
            header, part = "x0,x1,x2", points[index :: len(NAMES)]
        np.savetxt(path, part, "%.4g", ",", header=header, comments="")
    return stage(folder, study, tables)


def warm_up():
    """Load the lazy imports, the templates, OpenSSL and numba's compiled code."""
    for module in LAZY_IMPORTS:
        importlib.import_module(module)
    for case in ("groups", "rows", "vertical"):
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            study = staged(folder, CASES[case].study())
            sites = {name: read_site(folder / f"{name}.site") for name in NAMES}
            check_allowed(sites[LEAD], study, Ledger())
            tables = {name: site.read_table(study) for name, site in sites.items()}
            direct = DirectStudy(study, tables)
            findings = direct.run()
            outputs.write_coordinator_outputs(folder, direct.study, direct.job.summary)
            if not study.is_vertical:
                outputs.write_party_outputs(folder, direct.study, findings, LEAD, tables[LEAD])
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    settle_memory()


def check(folder, study, case, run):
    for name in NAMES:
        with closing(Ledger(folder / f"{name}.ledger")) as ledger:
            costs = [charge.cost for charge in ledger.charges()]
            on_record = {(name, s.recipient, s.step, s.sha256) for s in ledger.sendings()}
        assert costs == [cost_of(study.at(name))], f"{name} was charged {costs}"
        sent = {(*at, digest) for at, digest in run.offered.items() if at[0] == name}
        assert sent <= on_record, f"{name} sent something that its ledger does not show"

    present = NAMES[:-1] if study.attendance.may_miss else NAMES
    assert run.finished == {COORDINATOR, *present}, f"only {run.finished} finished"
    for file in ("model.json", "result.json"):
        assert len({(folder / name / file).read_bytes() for name in present}) == 1, "results differ"
    for name in present:
        labels = (folder / name / "labels" / f"{name}.csv").read_text().splitlines()
        assert len(labels) == 1 + ROWS, f"{name} did not label each row"
    report = folder / "state" / "reports" / study.hash[:HASH_SHOWN] / "report.html"
    assert report.exists(), "the coordinator wrote no report"

    if case.leaves_at:
        assert any(fault.moment == "stays away" for fault in run.faults), "nobody stayed away"
    if case.leaves_at and present == NAMES:
        assert run.errors, "the study did not halt"
        assert all(f"{OTHER} did not answer" in text for _, text in run.errors), run.errors
    for log in folder.glob("*.log"):
        assert "Traceback" not in log.read_text(), f"{log.name} holds a traceback"
    drafts = set(folder.rglob(".draft-*/files/*"))
    if OTHER not in present:  # its reservation has lapsed, and goes when it next runs
        drafts -= set(folder.glob(f"{OTHER}.ledger-running/*/files/{study.hash}"))
    assert not drafts, f"left half written: {drafts}"
    with closing(sqlite3.connect(folder / "state" / "mail.sqlite")) as mail:
        kept = mail.execute("SELECT recipient FROM labels JOIN bodies USING (number)").fetchall()
    assert (COORDINATOR,) not in kept, "the coordinator kept the masked points"


def check_nothing_runs():
    deadline = time.monotonic() + LINGER_SECONDS
    while left := _session_members(os.getpid()) - {os.getpid()}:
        assert time.monotonic() < deadline, f"left running: {left}"
        time.sleep(0.1)


def run_case(name, seed):
    """A failed study's folder is kept, for its logs."""
    case, folder = CASES[name], Path(tempfile.mkdtemp(prefix="faults", dir=IN_MEMORY))
    study = staged(folder, case.study(seed))
    cost_of(study)  # cached, and else a third of each restart
    run = Supervisor(folder, study, case, random.Random(f"{name} {seed}"))
    problem, started = None, sum(os.times()[:4])
    try:
        run.run()
        check_nothing_runs()
        check(folder, study, case, run)
        shutil.rmtree(folder)
    except Exception:
        problem = traceback.format_exc(limit=-1)
    return {
        "case": name,
        "seed": seed,
        "problem": problem,
        "folder": str(folder),
        "cpu_seconds": round(sum(os.times()[:4]) - started, 2),
        "faults": [astuple(fault) for fault in run.faults],
    }


def main():
    warm_up()
    for line in sys.stdin:
        name, seed = line.rsplit(maxsplit=1)
        print(json.dumps(run_case(name, int(seed))), flush=True)


if __name__ == "__main__":
    main()
