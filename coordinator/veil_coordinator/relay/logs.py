"""The coordinator's log: one JSON object a line. It never holds the body of an envelope."""

import json
import logging
from datetime import UTC, datetime

logger = logging.getLogger("veilcluster.coordinator")


def log(event: str, **facts: object) -> None:
    moment = datetime.now(UTC).isoformat(timespec="milliseconds")
    logger.info(json.dumps({"time": moment, "event": event} | facts))


def log_to_stderr() -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
