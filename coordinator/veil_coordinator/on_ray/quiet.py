"""The settings that keep Ray off the network. Its defaults do not.

Left alone, Ray finds its address by connecting towards a public name server, listens on that
address, and asks three clouds' metadata services where it runs.
"""

import os
import tempfile
from typing import Any

from veil_core.errors import StudyFailed

LONGEST_FOLDER = 39  # socket paths inside it stop at 103 bytes on macOS

QUIET_ENVIRONMENT = {
    # Ray's guess at its own address is then loopback, on Linux too. Cluster nodes are told theirs.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # would upload the current folder, tables included
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a call after the shutdown would start a default Ray
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it prints a stack dump for an orderly SIGTERM
}


def quieten() -> dict[str, Any]:
    """Call this before importing Ray. Returns the settings that every node must be given."""
    os.environ.update(QUIET_ENVIRONMENT)
    from ray._private import node, services

    # The dashboard's process makes the metadata probes even when disabled, and has no switch.
    if not hasattr(services, "start_api_server"):
        raise StudyFailed("this version of Ray cannot be kept off the network; install ray==2.61.0")
    services.start_api_server = lambda *_, **__: (None, None)
    # Nor has `ray.init` one for the processes that autoscale and forward logs. Neither is used.
    node.Node.start_monitor = node.Node.start_log_monitor = lambda _: None  # type: ignore[method-assign]
    return {
        "include_dashboard": False,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # skips the TPU metadata probe
    }


def private_folder() -> tempfile.TemporaryDirectory[str]:
    """Ray makes its own folders world-writable, so they go inside this one."""
    parent = None if len(tempfile.gettempdir()) + len("/ray12345678") <= LONGEST_FOLDER else "/tmp"
    return tempfile.TemporaryDirectory(prefix="ray", dir=parent, ignore_cleanup_errors=True)
