"""What both ends of a gRPC connection agree on."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from urllib.parse import urlsplit

from veil_core.envelopes import Envelope
from veil_core.errors import without_controls
from veil_protos import relay_pb2 as pb

# gRPC reads these when its first channel or server is made.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")  # look names up as `doctor` does
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # failures are reported in plain words instead
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # no child process uses these connections

VERSION = metadata.version("veilcluster")
PIECE = 2**20  # well under gRPC's limit of 4 MiB, and as fast as larger pieces
BATCH = 2**20  # a call brings waiting envelopes until they add up to this,
LABEL_COST = 1024  # each counted as so much more than its body
PING_SECONDS = 30.0  # firewalls commonly drop a connection after a silent minute
PONG_SECONDS = 20.0  # a link whose ping has no answer by then is given up
NAMES_SHOWN = 10
HASH_SHOWN = 16  # digits of a study's hash, where it only tells studies apart


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    try:
        parts = urlsplit(f"//{text.strip()}")
        if parts.hostname and parts.port is not None and not (parts.path or parts.username):
            return Address(parts.hostname.encode("idna").decode(), parts.port)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a host and port such as `cluster.example.org:443`")


def keepalive_options() -> list[tuple[str, int]]:
    """One list for both ends, so that neither hangs up on the other for pinging too often."""
    ping, pong = int(PING_SECONDS * 1000), int(PONG_SECONDS * 1000)
    return [
        ("grpc.keepalive_time_ms", ping),
        ("grpc.keepalive_timeout_ms", pong),
        ("grpc.http2.ping_timeout_ms", pong),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", ping // 3),
    ]


def version_problem(party: str, coordinator: str) -> str | None:
    """Releases work together if they differ only in the last of their three numbers."""
    if party.split(".")[:2] == coordinator.split(".")[:2]:
        return None
    return (
        f"this site runs veilcluster {printable(party)[:20]} and the coordinator "
        f"{printable(coordinator)[:20]}; install the same release on both"
    )


def label_of(envelope: Envelope, ticket: str) -> pb.Label:
    return pb.Label(
        ticket=ticket,
        sender=envelope.sender,
        recipient=envelope.recipient,
        step=envelope.step,
        size=len(envelope.body),
        sha256=hashlib.sha256(envelope.body).digest(),
    )


def receipt(recipient: str, step: str, sha256: bytes) -> bytes:
    """Names one of a sender's envelopes, body included."""
    return hashlib.sha256(sha256 + f"{step} {recipient}".encode()).digest()


def parcels(label: pb.Label, body: bytes) -> Iterator[pb.Parcel]:
    yield pb.Parcel(label=label)
    for start in range(0, len(body), PIECE):
        yield pb.Parcel(piece=body[start : start + PIECE])


def printable(text: str) -> str:
    """Text from the other side, made safe to show in a terminal."""
    return without_controls(text[:1000])


def listed(names: Sequence[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return printable(", ".join(names[:NAMES_SHOWN])) + (f" and {more} more" if more > 0 else "")
