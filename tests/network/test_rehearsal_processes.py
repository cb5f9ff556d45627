"""However a rehearsal ends, it says why and leaves nothing behind."""

import os
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from fixtures import cube_study
from network.harness import PATIENCE, eventually, running, write_tables
from veil_core.errors import InputError, StudyFailed
from veilcluster.rehearsal.processes import run_study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")

PAIR = ("north", "south")
PAUSED_REHEARSAL = """
import signal, sys, time
from pathlib import Path
from veil_core.study import read_study
from veilcluster.rehearsal.processes import run_study

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
folder = Path(sys.argv[1])
tables = {path.stem: path for path in folder.glob("*.csv")}
run_study(read_study(folder / "study.toml"), tables, folder / "out", lambda step: time.sleep(600))
"""


@pytest.fixture
def scratch(monkeypatch):
    """A temporary folder for this test's processes alone, short enough for Ray's sockets."""
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)


def descendants(parent):
    """The command of every process below one, by its id."""
    found = {}
    for listing in Path(f"/proc/{parent}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found[child] = Path(f"/proc/{child}/cmdline").read_text()
                found |= descendants(child)
    return found


def alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def has_ray(processes):
    return any("raylet" in command for command in processes.values())


def test_success(tmp_path, scratch):
    steps, before, seen = [], descendants(os.getpid()), {}

    def progress(step):
        steps.append(step)
        seen.update(descendants(os.getpid()).items() - before.items())

    tables = write_tables(tmp_path, PAIR)
    study, findings = run_study(cube_study(), tables, tmp_path / "out", progress)
    assert study.roster == findings.parties == PAIR
    assert steps == ["Basis", "Shift", "Mask", "Cluster", "Refine", "Score"]
    assert {path.stem for path in (tmp_path / "out" / "labels").iterdir()} == set(PAIR)
    assert has_ray(seen)
    assert not any(map(alive, seen))
    assert not list(scratch.iterdir())


def test_a_bad_cell_is_named_at_its_site_and_reaches_no_log(tmp_path, scratch, monkeypatch):
    tables = write_tables(tmp_path, PAIR)
    with tables["south"].open("a") as table:
        table.write("0.1,CANARY-7431,0.3\n")
    kept, cleanup = {}, tempfile.TemporaryDirectory.cleanup

    def read_then_clean(folder):
        files = [path for path in Path(folder.name).rglob("*") if path.is_file()]
        kept.update({path.name: path.read_bytes() for path in files})
        cleanup(folder)

    before = descendants(os.getpid())
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"south\.csv.*x1"):
        patch.setattr(tempfile.TemporaryDirectory, "cleanup", read_then_clean)
        run_study(cube_study(), tables, tmp_path / "out", lambda step: None)
    assert {"coordinator.log", "north.log"} <= set(kept)
    assert not [name for name, content in kept.items() if b"CANARY" in content]
    assert descendants(os.getpid()).keys() <= before.keys()
    assert not list(scratch.iterdir())


def test_a_killed_party_is_named(tmp_path, scratch):
    def kill_south(step):
        for pid, command in descendants(os.getpid()).items():
            if "\0south\0" in command:
                with suppress(ProcessLookupError):  # an earlier step has killed it
                    os.kill(pid, signal.SIGKILL)

    with pytest.raises(StudyFailed, match="`south` ended by signal 9"):
        run_study(cube_study(), write_tables(tmp_path, PAIR), tmp_path / "out", kill_south)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_rehearsal(tmp_path, scratch, how):
    write_tables(tmp_path, ("north",))
    (tmp_path / "study.toml").write_text(cube_study().to_toml())
    arguments = [sys.executable, "-c", PAUSED_REHEARSAL, tmp_path]
    with running(arguments) as parent:
        processes = eventually(lambda: has_ray(found := descendants(parent.pid)) and found)
        parent.send_signal(how)
        parent.wait(PATIENCE)
    eventually(lambda: not any(map(alive, processes)) and not list(scratch.iterdir()))
