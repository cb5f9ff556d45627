"""What the Ray commands refuse before they start anything, and drafts that a kill leaves behind."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest

from network.harness import PATIENCE, running
from veil_coordinator.on_ray import nodes as ray_nodes
from veil_coordinator.on_ray.nodes import coordinator_node, head_node, worker_node
from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError
from veil_core.files import drafting, write_text
from veil_core.tls.authority import create_authority
from veil_core.tls.kit import request_certificate


@pytest.fixture
def held_port(monkeypatch):
    """A port that is this test's own, and on which nothing listens."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a" * 64)
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH", raising=False)
    monkeypatch.setattr(ray_nodes, "HEAD_WAIT_SECONDS", 0)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("token", ["", "password"])
def test_no_node_starts_without_a_long_token(held_port, monkeypatch, token):
    monkeypatch.setenv("RAY_AUTH_TOKEN", token)
    address = f"127.0.0.1:{held_port}"
    for node in (partial(head_node, cpus=1), partial(worker_node, cpus=1), coordinator_node):
        with pytest.raises(InputError, match="needs a token"):
            node(address)


@pytest.mark.parametrize(
    ("node", "address", "message"),
    [
        (worker_node, "auto", "not a host and port"),
        (worker_node, "ray://127.0.0.1:{}", "not a host and port"),
        (worker_node, "127.0.0.1:{}", "cannot reach the Ray head"),
        (head_node, "0.0.0.0:{}", "at which other nodes reach"),
        (head_node, "127.0.0.1:{}", "the port is taken"),
    ],
)
def test_a_wrong_address_is_named(held_port, node, address, message):
    with pytest.raises(InputError, match=message):
        node(address.format(held_port), 1)


def test_a_coordinator_that_awaits_its_ray_head_stops_when_told(held_port, tmp_path):
    create_authority(tmp_path).sign([request_certificate(tmp_path, COORDINATOR, ("127.0.0.1",))])
    options = ["--listen", "127.0.0.1:0", "--keys", ".", "--ray", f"127.0.0.1:{held_port}"]
    command = [sys.executable, "-c", "from veilcluster.cli import main; main()", "coordinator"]
    with running([*command, *options], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        assert any(b"waiting for the Ray head" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0  # had it waited on, it would have failed to reach it


def test_a_killed_writers_draft_is_removed_and_a_live_ones_is_not(tmp_path):
    die = """
import os, pathlib, veil_core.files
with veil_core.files.replacing(pathlib.Path("labels.csv")) as draft:
    draft.write_text("secret")
    os._exit(0)
"""
    (tmp_path / ".draft-of-the-user" / "files").mkdir(parents=True)
    with drafting(tmp_path) as live:
        subprocess.run([sys.executable, "-c", die], cwd=tmp_path, check=True)
        assert list(tmp_path.rglob("labels.csv"))
        write_text(tmp_path / "other.txt", "")
        assert live.exists() and not list(tmp_path.rglob("labels.csv"))
    assert {path.name for path in tmp_path.iterdir()} == {".draft-of-the-user", "other.txt"}


def test_a_clean_up_that_is_cut_short_is_finished_by_the_next(tmp_path, monkeypatch):
    with drafting(tmp_path) as live:
        (live / "labels.csv").touch()
        abandoned = shutil.copytree(live.parent, tmp_path / ".draft-abandoned")
    unlink, scandir = os.unlink, os.scandir

    def die_at_the_labels(name, **options):
        if name == "labels.csv":
            raise KeyboardInterrupt
        unlink(name, **options)

    @contextmanager
    def lock_first(folder):
        with scandir(folder) as entries:
            yield sorted(entries, key=lambda entry: entry.is_dir())

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "unlink", die_at_the_labels)
        patch.setattr(os, "scandir", lock_first)
        write_text(tmp_path / "other.txt", "")
    write_text(tmp_path / "other.txt", "")
    assert not abandoned.exists()


def test_writers_that_share_a_folder_do_not_disturb_each_other(tmp_path):
    write = """
import pathlib, sys, veil_core.files
for turn in range(500):
    veil_core.files.write_text(pathlib.Path(sys.argv[1]), str(turn))
"""
    folder = tmp_path / "50% of #1?"  # the lock is opened by URI
    folder.mkdir()
    names = ["north.csv", "south.csv", "east.csv", "west.csv"]
    writers = [subprocess.Popen([sys.executable, "-c", write, name], cwd=folder) for name in names]
    assert [writer.wait(PATIENCE) for writer in writers] == [0] * len(names)
    assert {path.name: path.read_text() for path in folder.iterdir()} == dict.fromkeys(names, "499")
