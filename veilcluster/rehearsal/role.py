"""One process of a rehearsal: the work of `coordinator` or `party`, without their reports.

It tells its parent what happens on standard output, a line at a time. Its standard input ends when
the parent does, even by SIGKILL, and then it ends too.
"""

import json
import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from veil_core.envelopes import COORDINATOR
from veil_core.errors import VeilError
from veil_core.files import replacing

COMMAND = (sys.executable, "-P", "-m", "veilcluster.rehearsal.role")
ORPHAN = "orphan"  # what a role becomes when its parent has gone
FOLDER_PREFIX = "veil-"
NO_QUOTA = 2**62


def _coordinator(folder: Path) -> None:
    from veil_coordinator.relay.server import ServerSettings
    from veil_core.transport import Address
    from veilcluster.deployment.coordinating import coordinate

    settings = ServerSettings(Address("127.0.0.1", 0), folder / "keys", folder / "state", NO_QUOTA)
    coordinate(settings, None, None, announce=lambda address: _tell(address=str(address)))


def _party(folder: Path, name: str, out: Path, address: Future[str]) -> None:
    from veil_core.study import read_study
    from veil_party.network.grpc_link import Halted
    from veil_party.site.attend import attend
    from veil_party.site.site_file import read_site
    from veil_party.tables import write_labels

    study = read_study(folder / "study.toml")
    site = read_site(folder / f"{name}.site").model_copy(update={"coordinator": address.result()})
    try:
        findings, table = attend(site, study, lambda step: _tell(step=step), lambda news: None)
        write_labels(out / "labels" / f"{name}.csv", table, findings.model.labels(table.features))
    except VeilError as error:
        _tell(error=str(error), is_cause=not isinstance(error, Halted), status=error.exit_status)
        return
    if name == study.lead:
        with replacing(folder / "findings") as draft:
            draft.write_bytes(findings.to_bytes())
    os._exit(0)  # all is on disk, and unloading numba would keep the parent waiting


def _tell(**event: object) -> None:
    with suppress(BrokenPipeError):  # the thread that watches the parent deals with that
        print(json.dumps(event), file=_parent(), flush=True)


@cache
def _parent() -> TextIO:
    """Take standard output for events alone. Ray's processes must not inherit and hold it open."""
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return pipe


def end_session(leader: int) -> None:
    """Kill all that a child of the rehearsal started. Ray's workers have left its process group.

    Without /proc they are not found, and end by themselves a moment after the group.
    """
    while members := _session_members(leader) - {os.getpid()}:
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _session_members(leader: int) -> set[int]:
    members = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, session, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if int(session) == leader and state != b"Z":
                members.add(int(process.name))
    return members


def _watch_parent(folder: Path, address: Future[str]) -> None:
    while line := os.read(sys.stdin.fileno(), 4096):
        address.set_result(line.decode())
    # This ends the role's other threads, which would go on writing into the folder.
    os.execv(sys.executable, [*COMMAND, ORPHAN, str(folder)])


def _tidy_up(folder: Path) -> None:
    end_session(os.getpid())
    if folder.name.startswith(FOLDER_PREFIX):
        shutil.rmtree(folder, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(role: str, place: str, name: str = "", out: str = "") -> None:
    folder = Path(place)
    if role == ORPHAN:
        _tidy_up(folder)
        return
    address: Future[str] = Future()
    threading.Thread(target=_watch_parent, args=(folder, address), daemon=True).start()
    if role == COORDINATOR:
        _coordinator(folder)
    else:
        _party(folder, name, Path(out), address)


if __name__ == "__main__":
    main(*sys.argv[1:])
