"""Connecting the coordinator to Ray: its own on loopback, or a cluster."""

import logging
import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from veil_coordinator.on_ray.agents import agent_reaper
from veil_coordinator.on_ray.nodes import OBJECT_STORE_BYTES, coordinator_node
from veil_coordinator.on_ray.quiet import private_folder, quieten
from veil_core.kernel.threads import usable_cores


@contextmanager
def ray_running(address: str | None) -> Iterator[None]:
    """Join the cluster at `address`, or run a private one on loopback for the block."""
    with ExitStack() as stack:
        settings = _embedded(stack) if address is None else _in_cluster(stack, address)
        import ray

        watch_agents = stack.enter_context(agent_reaper())
        stack.callback(ray.shutdown)
        on_terminate = signal.getsignal(signal.SIGTERM)
        ray.init(**settings, logging_level=logging.ERROR, log_to_driver=False)
        watch_agents()
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # `init` replaced it
        yield


def _embedded(stack: ExitStack) -> dict[str, Any]:
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    settings = quieten()
    from ray._private.utils import get_num_cpus

    return settings | {
        "address": "local",
        # Ray heeds a container's limit, but not that of `taskset` or a batch scheduler.
        "num_cpus": min(get_num_cpus(), usable_cores()),
        "object_store_memory": OBJECT_STORE_BYTES,
        "_temp_dir": stack.enter_context(private_folder()),
    }


def _in_cluster(stack: ExitStack, address: str) -> dict[str, Any]:
    node = stack.enter_context(coordinator_node(address))
    return {"address": node.gcs_address, "_temp_dir": node.temp_dir}
