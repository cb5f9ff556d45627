"""The coordinator as a service: the port opens first, and Ray starts behind it."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from veil_coordinator.relay.logs import log, log_to_stderr
from veil_coordinator.relay.server import ServerSettings, serving
from veil_core.envelopes import Envelope
from veil_core.study import Study
from veil_core.transport import Address
from veilcluster.deployment.reports import Reports

if TYPE_CHECKING:
    from veil_coordinator.engine import Engine


def coordinate(
    settings: ServerSettings,
    ray_address: str | None,
    report_folder: Path | None,
    announce: Callable[[Address], None] = lambda address: None,
) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    log_to_stderr()
    engine: Future[Engine] = Future()
    stop, served = threading.Event(), threading.Event()
    reports = Reports(report_folder)

    def new_part(study: Study) -> _ReportedJob:
        return _ReportedJob(study, engine.result(), reports)

    def pause(seconds: float) -> None:
        if served.wait(seconds):
            raise CancelledError

    def keep_engine() -> None:
        from veil_coordinator.on_ray.engine import ray_engine
        from veil_coordinator.on_ray.nodes import reach_head

        if ray_address:
            reach_head(ray_address, pause)
        with ray_engine(ray_address) as started:
            engine.set_result(started)
            log("engine ready", ray=ray_address or "embedded")
            served.wait()  # or a study that is computing would take the stop for a fault

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    # On the main thread, a signal during Ray's start would strand its processes.
    with ThreadPoolExecutor(1) as thread:
        try:
            with serving(settings, new_part) as address:
                announce(address)
                kept = thread.submit(keep_engine)
                kept.add_done_callback(lambda _: stop.set())
                stop.wait()
        finally:
            reports.close()
            served.set()
    with suppress(CancelledError):
        kept.result()


class _ReportedJob:
    def __init__(self, study: Study, engine: "Engine", reports: Reports) -> None:
        from veil_coordinator.job import Job

        self._study, self._reports = study, reports
        self._job = Job(study, engine)

    def handle(self, envelope: Envelope) -> list[Envelope]:
        replies = self._job.handle(envelope)
        if self._job.summary:
            self._reports.write(self._study, self._job.summary)
        return replies

    def close(self) -> None:
        self._job.close()
