import sys
from contextlib import ExitStack

import pytest

from network.harness import Network
from veilcluster.cli import main


@pytest.fixture
def network(tmp_path):
    """Starts a consortium, whose study takes the given sections."""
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
