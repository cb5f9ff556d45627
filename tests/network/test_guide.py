"""The commands of the deployment guide, as written, with a real process for each long one."""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fixtures import blobs
from network.harness import NAMES, PATIENCE, eventually

GUIDE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text(encoding="utf-8")


def blocks(language, label):
    found = re.findall(rf"```{language} {label}\n(.*?)```", GUIDE, re.DOTALL)
    return (
        "".join(found).replace("cluster.example.org", "127.0.0.1").replace("0.0.0.0", "127.0.0.1")
    )


def write_patients(path, points):
    rows = (
        f"{59 + 41 * a:.0f},{150 + 70 * b:.0f},{'yes' if c > 0 else 'no'}" for a, b, c in points
    )
    path.write_text("\n".join(["age,sbp,smoker", *rows]))


@pytest.fixture
def start(tmp_path):
    """Starts a command in a member's folder. What it prints goes to the file `log` there."""
    started = []

    def launch(member, line):
        with (tmp_path / member / "log").open("a") as log:
            arguments = [sys.executable, "-m", *shlex.split(line)]
            started.append(
                subprocess.Popen(arguments, cwd=tmp_path / member, stdout=log, stderr=log)
            )
        return started[-1]

    yield launch
    for process in started:
        process.terminate()
        process.wait(PATIENCE)


def test_the_guide_leads_to_a_result_even_if_a_site_is_killed(
    tmp_path, command, start, monkeypatch
):
    def run(member, line):
        monkeypatch.chdir(tmp_path / member)
        monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
        status, printed = command(
            *shlex.split(line.replace("request north", f"request {member}"))[1:]
        )
        assert status == 0, printed
        return printed

    def log(member):
        return (tmp_path / member / "log").read_text()

    create, own_request, sign, serve = blocks("sh", "organiser").splitlines()
    request, approve, doctor, party, ledger, status = blocks("sh", "site").splitlines()
    organiser = tmp_path / "organiser"
    for member in ("organiser", *NAMES):
        (tmp_path / member).mkdir()
    (organiser / "study.toml").write_text(blocks("toml", "study.toml"))

    run("organiser", create)
    run("organiser", own_request)
    for name in NAMES:
        run(name, request)
        shutil.copy(tmp_path / name / "keys" / f"{name}.csr", organiser)
    run("organiser", sign)
    coordinator = start("organiser", serve.replace("8443", "0"))
    port = eventually(lambda: re.search(r'"address": "127.0.0.1:(\d+)"', log("organiser")))[1]

    for name, points in zip(NAMES, np.split(blobs(3000)[0], 3), strict=True):
        shutil.copy(organiser / f"{name}.crt", tmp_path / name / "keys")
        shutil.copy(organiser / "study.toml", tmp_path / name)
        site = blocks("toml", "site.toml").replace("north", name).replace("8443", port)
        (tmp_path / name / "site.toml").write_text(site)
        write_patients(tmp_path / name / "patients.csv", points)
        run(name, approve)
        run(name, doctor)
    parties = {name: start(name, party) for name in NAMES}
    eventually(lambda: "Mask" in log("west") or parties["west"].poll() is not None)
    parties["west"].kill()
    parties["west"] = start("west", party)

    for name, process in parties.items():
        assert process.wait(PATIENCE) == 0, log(name)
        assert "Spent: ε = 1 of 3" in run(name, ledger)
        assert (tmp_path / name / "results" / "report.html").exists()
        labels = tmp_path / name / "results" / "labels" / f"{name}.csv"
        assert len(labels.read_text().splitlines()) == 1001
        assert not list((tmp_path / name).glob(".draft-*"))
    assert len({(tmp_path / name / "results" / "model.json").read_text() for name in NAMES}) == 1
    assert "finished" in run("north", status)
    coordinator.terminate()
    assert coordinator.wait(PATIENCE) == 0
    events = [json.loads(line)["event"] for line in log("organiser").splitlines()]
    assert {"listening", "joined", "step", "report written", "finished", "stopped"} <= set(events)
