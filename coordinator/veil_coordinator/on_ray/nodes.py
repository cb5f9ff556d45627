"""The nodes of a Ray cluster: each with a known address, fixed ports and the cluster's token."""

import itertools
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from veil_coordinator.on_ray.agents import agent_reaper
from veil_coordinator.on_ray.quiet import private_folder, quieten
from veil_coordinator.relay.logs import log
from veil_core.errors import InputError, StudyFailed
from veil_core.files import read_bytes
from veil_core.transport import Address, parse_address

OBJECT_STORE_BYTES = 1_000_000_000  # beyond this, Ray spills to disk
SHORTEST_TOKEN = 32
HEAD_WAIT_SECONDS = 60  # a cluster's machines start in any order
CONNECT_SECONDS = 2  # for one try, which a stop must wait for

# Two blocks, so that the coordinator may share a machine with a node that computes.
NODE_PORTS, COORDINATOR_PORTS = range(10_000, 10_500), range(10_500, 11_000)
_SERVICES = (
    "node_manager_port",
    "object_manager_port",
    "runtime_env_agent_port",
    "metrics_agent_port",
    "metrics_export_port",
    "dashboard_agent_listen_port",
)

Node = Any  # Ray's own class, which may be imported only after `quieten`


def head_node(address: str, cpus: int | None) -> AbstractContextManager[Node]:
    head = _checked(address)
    try:
        own = socket.gethostbyname(head.host)
    except OSError as error:
        raise InputError(f"cannot find `{head.host}`: {error.strerror}") from None
    if ip_address(own).is_unspecified or not head.port:
        raise InputError(f"{head}: give the address and port at which other nodes reach this one")
    _check_free(Address(own, head.port))
    return _node(own, cpus, NODE_PORTS, {"gcs_server_port": head.port})


def worker_node(
    address: str, cpus: int | None, ports: range = NODE_PORTS
) -> AbstractContextManager[Node]:
    own, found = reach_head(address, time.sleep)
    return _node(own, cpus, ports, {"gcs_address": str(found)})


def coordinator_node(address: str) -> AbstractContextManager[Node]:
    """Ray's driver needs a node on its own machine. This one offers no CPU."""
    return worker_node(address, 0, COORDINATOR_PORTS)


def keep_running(starting: AbstractContextManager[Node]) -> None:
    """Run a node until Ctrl-C or SIGTERM, or until one of its processes dies."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with starting as node:
        cpus = node.get_resource_and_label_spec().num_cpus
        log("node ready", address=node.node_ip_address, head=node.gcs_address, cpus=cpus)
        while not stop.is_set():  # `wait` takes a lock, on which the signal's handler could hang
            if dead := [kind for kind, _ in node.dead_processes()]:
                raise StudyFailed(f"Ray's {dead[0]} has ended, as it does when the head is lost")
            time.sleep(0.2)
    log("stopped")


@contextmanager
def _node(own: str, cpus: int | None, ports: range, settings: dict[str, Any]) -> Iterator[Node]:
    _check_free(Address(own, ports[0]))
    settings = quieten() | settings | dict(zip(_SERVICES, ports, strict=False))
    from ray._private.node import Node
    from ray._private.parameter import RayParams
    from ray.exceptions import AuthenticationError

    with private_folder() as folder, agent_reaper() as watch_agents:
        parameters = RayParams(
            node_ip_address=own,
            num_cpus=cpus,
            min_worker_port=ports[len(_SERVICES)],
            max_worker_port=ports[-1],
            object_store_memory=OBJECT_STORE_BYTES,
            temp_dir=folder,
            **settings,
        )
        try:
            node = Node(parameters, head="gcs_address" not in settings, shutdown_at_exit=False)
        except AuthenticationError:
            raise InputError("the Ray head refused this token; all nodes need the same") from None
        except RuntimeError as error:  # such as another release of Ray or Python
            raise StudyFailed(f"this Ray node could not start: {error}") from None
        try:
            watch_agents()
            yield node
        finally:
            node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)


def _checked(address: str) -> Address:
    """Whoever can call a Ray node can run code on it, so there is no cluster without a token."""
    path = os.environ.get("RAY_AUTH_TOKEN_PATH")
    token = os.environ.get("RAY_AUTH_TOKEN") or (read_bytes(Path(path)) if path else "")
    if len(token.strip()) < SHORTEST_TOKEN:
        raise InputError(
            f"a Ray cluster needs a token of {SHORTEST_TOKEN} characters or more, the same on each "
            "node and the coordinator. Make one with `openssl rand -hex 32`, and put it in "
            "RAY_AUTH_TOKEN, or in a file that RAY_AUTH_TOKEN_PATH names"
        )
    try:
        return parse_address(address)
    except ValueError:
        raise InputError(f"{address!r} is not a host and port such as `10.0.0.5:6379`") from None


def _check_free(address: Address) -> None:
    """Ray would take a minute to fail, and say why only in its log files."""
    try:
        socket.create_server((address.host, address.port)).close()
    except OSError:
        raise InputError(
            f"cannot listen on {address}: the address is not this machine's, or the port is "
            "taken, as it is if a Ray node runs here already"
        ) from None


def reach_head(address: str, pause: Callable[[float], None]) -> tuple[str, Address]:
    """Wait for the head. Returns the address at which it can call back, and its own."""
    head, deadline = _checked(address), time.monotonic() + HEAD_WAIT_SECONDS
    for attempt in itertools.count():
        try:
            place = socket.gethostbyname(head.host), head.port
            with socket.create_connection(place, CONNECT_SECONDS) as connection:
                return connection.getsockname()[0], Address(*connection.getpeername()[:2])
        except OSError as error:
            why = error.strerror or error
        if time.monotonic() > deadline:
            break
        if not attempt:
            log("waiting for the Ray head", head=str(head))
        pause(0.25)
    raise InputError(f"cannot reach the Ray head at {head}: {why}")
