"""Run a study on loopback with a real process for each role, and leave none of them behind."""

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from veil_coordinator.on_ray.quiet import LONGEST_FOLDER
from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError, StudyFailed
from veil_core.findings import Findings
from veil_core.study import Study
from veil_core.wire import parse
from veil_party.tables import TableFormat
from veilcluster.rehearsal import role
from veilcluster.rehearsal.staging import AS_FOUND, stage

LOG_SHOWN = 3000  # characters

Events = SimpleQueue[tuple[str, dict[str, Any]]]


def run_study(
    study: Study,
    tables: Mapping[str, Path],
    out: Path,
    progress: Callable[[str], None],
    reading: TableFormat = AS_FOUND,
) -> tuple[Study, Findings]:
    """Return the study with its parties pinned, and the findings. Labels go to `out/labels`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(_private_folder()))
        study = stage(folder, study, tables, reading)
        events: Events = SimpleQueue()
        children: dict[str, _Child] = {}
        for name in (COORDINATOR, *tables):
            children[name] = _Child(name, folder, out, events)
            stack.callback(children[name].stop)
        _supervise(study, children, events, progress)
        return study, parse(Findings, (folder / "findings").read_bytes())


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray's files go inside, so its path must be short."""
    deepest = Path(tempfile.gettempdir(), f"{role.FOLDER_PREFIX}12345678", "ray12345678")
    parent = None if len(str(deepest)) <= LONGEST_FOLDER else "/tmp"
    return tempfile.TemporaryDirectory(prefix=role.FOLDER_PREFIX, dir=parent)


class _Child:
    def __init__(self, name: str, folder: Path, out: Path, events: Events) -> None:
        self._name, self._log = name, folder / f"{name}.log"
        arguments = [name, folder] if name == COORDINATOR else ["party", folder, name, out]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*role.COMMAND, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # The roles share this machine's cores, on which idle BLAS threads would spin.
                env=os.environ | {"TMPDIR": str(folder), "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C reaches only the parent, which then tidies up
            )
        threading.Thread(target=self._listen, args=(events,), daemon=True).start()

    def tell(self, text: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # its exit is reported as an event
            os.write(self._process.stdin.fileno(), text.encode())

    def last_words(self) -> str:
        return self._log.read_text(errors="replace")[-LOG_SHOWN:].strip()

    def stop(self) -> None:
        """Nothing of a child is worth keeping, and an orderly end of Ray takes seconds."""
        if self._process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        role.end_session(self._process.pid)
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()

    def _listen(self, events: Events) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # a library may print too
                    events.put((self._name, dict(json.loads(line))))
        events.put((self._name, {"exit": self._process.wait()}))


def _supervise(
    study: Study, children: Mapping[str, _Child], events: Events, progress: Callable[[str], None]
) -> None:
    running, halted = set(study.roster), ""
    while running:
        name, event = events.get()
        match event:
            case {"address": address}:
                for party in study.roster:
                    children[party].tell(address)
            case {"step": step} if name == study.lead and step != "Encode":
                progress(step)
            case {"error": error, "is_cause": True, "status": status}:
                raise (InputError if status == InputError.exit_status else StudyFailed)(error)
            case {"error": error}:
                halted = error
            case {"exit": 0} if name != COORDINATOR:
                running.remove(name)
            case {"exit": status}:
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                raise StudyFailed(f"`{name}` ended {how}\n{children[name].last_words()}".strip())
    if halted:
        raise StudyFailed(f"{halted}\n{children[COORDINATOR].last_words()}")
