"""The coordinator's own reports. Neither a stop nor a kill leaves half of one for good."""

import threading
import traceback
from pathlib import Path

from veil_coordinator.relay.logs import log
from veil_core.files import remove_abandoned_drafts
from veil_core.job_messages import Summary
from veil_core.study import Study
from veil_core.transport import HASH_SHOWN


class Reports:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        if folder:
            for place in (folder.parent, folder, *folder.glob("[!.]*/")):
                remove_abandoned_drafts(place)

    def write(self, study: Study, summary: Summary) -> None:
        with self._lock:
            if self._folder is None:
                return
            from veilcluster.outputs import new_results, write_coordinator_outputs

            short_hash = study.hash[:HASH_SHOWN]
            try:
                with new_results(self._folder / short_hash) as draft:
                    write_coordinator_outputs(draft, study, summary)
                log("report written", study=short_hash, folder=str(self._folder / short_hash))
            except Exception:  # the sites' results do not depend on it
                log("report failed", study=short_hash, trace=traceback.format_exc())

    def close(self) -> None:
        """Wait for a report that is being written, and begin no other."""
        with self._lock:
            self._folder = None
