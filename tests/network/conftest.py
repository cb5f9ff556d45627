import sys
from contextlib import ExitStack

import pytest

from network.harness import PATIENCE, Network
from veilcluster.cli import main


@pytest.fixture
def network(tmp_path, monkeypatch):
    """Starts a consortium, whose study takes the given sections."""
    for module in ("route", "enquiries", "grpc_link"):  # a busy machine is no blocked route
        monkeypatch.setattr(f"veil_party.network.{module}.PROBE_SECONDS", PATIENCE / 4)
    with ExitStack() as stack:

        def start(**options):
            started = Network(tmp_path, **options)
            stack.callback(started.close)
            return started

        yield start


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command in this process, and returns its exit status and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["veilcluster", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run
