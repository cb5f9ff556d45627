"""The coordinator's reports, when it is stopped or killed while it writes one."""

import subprocess
import sys
import threading

from fixtures import cube_study
from network.harness import PATIENCE, in_thread
from veilcluster import outputs
from veilcluster.deployment.reports import Reports

DIE_WHILE_WRITING = """
import os, pathlib, sys, veil_core.files
with veil_core.files.replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(0)
"""


def test_a_stop_waits_for_the_report_in_hand_and_begins_no_other(tmp_path, monkeypatch):
    begun, go_on = threading.Event(), threading.Event()

    def write_slowly(draft, *_):
        begun.set()
        go_on.wait(PATIENCE)
        (draft / "report.html").touch()

    def stop():
        reports.close()
        return [path.name for path in tmp_path.glob("reports/*/*.html")]

    monkeypatch.setattr(outputs, "write_coordinator_outputs", write_slowly)
    reports = Reports(tmp_path / "reports")
    in_thread(reports.write, cube_study(), None)
    assert begun.wait(PATIENCE)
    stopping = in_thread(stop)
    threading.Timer(0.1, go_on.set).start()
    assert stopping.result(PATIENCE) == ["report.html"]
    reports.write(cube_study(run=2), None)
    assert stop() == ["report.html"]


def test_a_start_removes_the_drafts_of_a_killed_coordinator(tmp_path):
    for place in ("reports/0123/report.html", "reports/4567", "reports"):
        subprocess.run([sys.executable, "-c", DIE_WHILE_WRITING, place], cwd=tmp_path, check=True)
    assert len(list(tmp_path.rglob(".draft-*"))) == 3
    Reports(tmp_path / "reports")
    assert not list(tmp_path.rglob(".draft-*"))
