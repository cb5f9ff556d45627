"""Starting Ray so that it stays off the network. Its defaults do not.

Left alone, Ray finds its address by connecting towards a public name server, listens on that
address, and asks three clouds' metadata services where it runs.
"""

import logging
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from veil_core.errors import InputError, StudyFailed

OBJECT_STORE_BYTES = 1_000_000_000  # beyond this, Ray spills to disk
LONGEST_FOLDER = 39  # socket paths inside it stop at 103 bytes on macOS

QUIET_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # would upload the current folder, tables included
    "RAY_AUTH_MODE": "token",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it prints a stack dump for an orderly SIGTERM
}


@contextmanager
def ray_running(address: str | None) -> Iterator[None]:
    """Join the cluster at `address`, or run a private one on loopback for the block."""
    os.environ.update(QUIET_ENVIRONMENT)  # Ray reads these when it is imported
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # means loopback, on Linux too
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    with ExitStack() as stack:
        settings = _embedded(stack) if address is None else {"address": address}
        stack.callback(ray.shutdown)
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(**settings, logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError as error:
            raise InputError(f"cannot reach the Ray cluster at {address}: {error}") from None
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # `init` replaced it
        yield


def switch_off_dashboard() -> None:
    """Its process makes the metadata probes even when disabled, and has no switch for them."""
    from ray._private import services

    if not hasattr(services, "start_api_server"):
        raise StudyFailed("this version of Ray cannot be kept off the network; install ray==2.61.0")
    services.start_api_server = lambda *_, **__: (None, None)


def _embedded(stack: ExitStack) -> dict[str, Any]:
    switch_off_dashboard()
    # Ray makes its own folders world-writable, so they go inside a private one.
    parent = None if len(tempfile.gettempdir()) + len("/ray12345678") <= LONGEST_FOLDER else "/tmp"
    folder = tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True)
    return {
        "address": "local",
        "include_dashboard": False,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # skips the TPU metadata probe
        "object_store_memory": OBJECT_STORE_BYTES,
        "_temp_dir": stack.enter_context(folder),
    }
