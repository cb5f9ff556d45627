"""The coordinator's one port: the relay and a health check, behind mutual TLS."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from veil_coordinator.relay.logs import log
from veil_coordinator.relay.mailbox import Mailbox
from veil_coordinator.relay.service import Service
from veil_coordinator.relay.studies import Part, Relay
from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError
from veil_core.study import Study
from veil_core.tls.certificates import identity_of
from veil_core.tls.kit import Kit, read_kit
from veil_core.tls.pem import private_pem, public_pem
from veil_core.transport import Address, keepalive_options
from veil_protos.relay_pb2_grpc import add_RelayServicer_to_server


@dataclass(frozen=True)
class ServerSettings:
    listen: Address
    keys: Path
    folder: Path
    quota: int  # bytes that one party may have stored


@contextmanager
def serving(settings: ServerSettings, new_part: Callable[[Study], Part]) -> Iterator[Address]:
    """Serve on a thread of its own while the block runs. Yields the address that was bound."""
    kit = read_kit(settings.keys, COORDINATOR)
    bound: Future[Address] = Future()
    stop: Future[None] = Future()

    def run() -> None:
        try:
            asyncio.run(_serve(settings, kit, new_part, bound, stop))
        except Exception as error:
            bound.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield bound.result()
    finally:
        stop.set_result(None)
        thread.join()


async def _serve(
    settings: ServerSettings,
    kit: Kit,
    new_part: Callable[[Study], Part],
    bound: Future[Address],
    stop: Future[None],
) -> None:
    with closing(Mailbox(settings.folder)) as mailbox:
        relay = Relay(mailbox, new_part)
        options = [
            *keepalive_options(),
            ("grpc.so_reuseport", 0),  # else a second coordinator shares the port unnoticed
            ("grpc.server_handshake_timeout_ms", 20_000),
            ("grpc.max_concurrent_streams", 32),
        ]
        server = grpc.aio.server(options=options)
        service = Service(relay, settings.keys, kit.authority, settings.quota)
        add_RelayServicer_to_server(service, server)
        health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
        address = _bind(server, settings.listen, kit)
        await server.start()
        clock = asyncio.create_task(relay.keep_time())
        hosts = identity_of(kit.certificate).hosts
        log("listening", address=str(address), hosts=hosts, studies=len(relay.rooms))
        bound.set_result(address)
        await asyncio.wrap_future(stop)
        clock.cancel()
        await server.stop(grace=None)
        relay.stop()
        # gRPC prints a traceback for each call that has not wound up when the loop closes.
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()} | {clock}, timeout=1)
        log("stopped")


def _bind(server: grpc.aio.Server, listen: Address, kit: Kit) -> Address:
    credentials = grpc.ssl_server_credentials(
        [(private_pem(kit.key), public_pem(kit.certificate))],
        root_certificates=public_pem(kit.authority),
        require_client_auth=True,
    )
    try:
        return Address(listen.host, server.add_secure_port(str(listen), credentials))
    except RuntimeError:
        raise InputError(
            f"cannot listen on {listen}: the port is taken or needs privileges, or the address is "
            "not this machine's. It need not be the public name that sites dial"
        ) from None
