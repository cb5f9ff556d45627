"""The gRPC calls: who may make them, and how much they may bring."""

import asyncio
import hashlib
import shutil
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import grpc
from cryptography import x509

from veil_coordinator.relay.logs import log
from veil_coordinator.relay.mailbox import Label
from veil_coordinator.relay.room import Room
from veil_coordinator.relay.studies import Relay
from veil_core.envelopes import COORDINATOR
from veil_core.errors import ProtocolError, Refused, StudyFailed, VeilError
from veil_core.study import Study
from veil_core.tls.certificates import Identity, date_problem, identity_of
from veil_core.tls.kit import withdrawn_serials
from veil_core.transport import BATCH, LABEL_COST, PIECE, VERSION, version_problem
from veil_protos import relay_pb2 as pb
from veil_protos.relay_pb2_grpc import RelayServicer

MOST_CALLS = 16  # at once, by one party; each study that it takes part in needs one
MOST_RECEIPTS = 100_000  # they travel as one gRPC message; other envelopes are sent again
POLL_SECONDS = 5.0
SLOWEST_PIECE_SECONDS = 300.0
SPARE_DISK = 256 * 2**20

Context = grpc.aio.ServicerContext[Any, Any]


class Busy(VeilError):
    """The same call may succeed later."""


_CODES = {
    Refused: grpc.StatusCode.PERMISSION_DENIED,
    ProtocolError: grpc.StatusCode.INVALID_ARGUMENT,
    StudyFailed: grpc.StatusCode.ABORTED,
    Busy: grpc.StatusCode.UNAVAILABLE,
}


class Service(RelayServicer):
    def __init__(self, relay: Relay, keys: Path, authority: x509.Certificate, quota: int) -> None:
        self._relay = relay
        self._keys, self._authority = keys, authority
        self._quota = quota
        self._calls: Counter[str] = Counter()

    async def Greet(self, request: pb.GreetRequest, context: Context) -> pb.Greeting:
        async with self._caller(context):
            return pb.Greeting(version=VERSION, unix_time=time.time())

    async def Join(self, request: pb.JoinRequest, context: Context) -> pb.JoinReply:
        async with self._caller(context) as caller:
            if problem := version_problem(request.version, VERSION):
                raise Refused(problem)
            known = (r for r in self._relay.rooms.values() if r.study.hash == request.study_hash)
            room = next(known, None)
            study = room.study if room else await asyncio.to_thread(_parse_study, request)
            if not _is_member(caller, study):
                raise Refused(f"the study does not list `{caller.name}` with its certified key")
            if room is None:
                self._check_space(caller.name, len(request.study_json))
                room = self._relay.room_for(study, request.study_json, caller.name)
            room.check_present(caller.name)
            room.join(caller.name)
            receipts = islice(room.receipts(caller.name), MOST_RECEIPTS)
            return pb.JoinReply(ticket=room.ticket, receipts=receipts)

    async def Gather(self, request: pb.GatherRequest, context: Context) -> pb.StudyStatus:
        async with self._caller(context) as caller:
            room = self._room(request.ticket, caller)
            room.note_waiting(caller.name)
            try:
                await room.wait(caller.name, lambda: room.gathered, POLL_SECONDS)
            except asyncio.CancelledError:
                room.note_gone(caller.name)
                raise
            return room.status()

    async def Send(self, request_iterator: AsyncIterator[pb.Parcel], context: Context) -> pb.Done:
        async with self._caller(context) as caller:
            parcels = aiter(request_iterator)
            given = (await _next_parcel(parcels)).label
            room = self._room(given.ticket, caller)
            if given.sender != caller.name:
                raise Refused(f"this certificate lets `{caller.name}` send in its own name only")
            label = Label(caller.name, given.recipient, given.step, given.size, given.sha256)
            if room.holds(label):
                return pb.Done()
            self._check_space(caller.name, label.size)
            with tempfile.SpooledTemporaryFile(PIECE, dir=str(self._relay.mailbox.folder)) as body:
                await _spool(parcels, label, body)
                if not room.holds(label):  # the study may have moved on during the upload
                    self._check_space(caller.name, label.size)
                    room.accept(label, body)
            return pb.Done()

    # Not a generator, whose clean-up would wait for the garbage collector if the caller hangs up.
    async def Receive(self, request: pb.ReceiveRequest, context: Context) -> None:  # type: ignore[override]
        async with self._caller(context) as caller:
            room = self._room(request.ticket, caller)
            await room.wait(
                caller.name, lambda: room.next_mail(caller.name, request.after), POLL_SECONDS
            )
            room.check_present(caller.name)
            number, sent = request.after, 0
            while sent < BATCH and (mail := room.next_mail(caller.name, number)):
                number, label = mail
                await context.write(pb.Parcel(label=pb.Label(number=number, **vars(label))))
                for start in range(0, label.size, PIECE):
                    piece = self._relay.mailbox.read(number, start, PIECE)
                    await context.write(pb.Parcel(piece=piece))
                sent += label.size + LABEL_COST
            if not sent:
                await context.write(pb.Parcel(status=room.status()))

    async def Leave(self, request: pb.LeaveRequest, context: Context) -> pb.Done:
        async with self._caller(context) as caller:
            self._room(request.ticket, caller).leave(caller.name, request.reason)
            return pb.Done()

    async def Status(self, request: pb.StatusRequest, context: Context) -> pb.StatusReply:
        async with self._caller(context) as caller:
            return pb.StatusReply(
                studies=[
                    room.status()
                    for room in self._relay.rooms.values()
                    if caller.name == COORDINATOR or _is_member(caller, room.study)
                ]
            )

    @asynccontextmanager
    async def _caller(self, context: Context) -> AsyncIterator[Identity]:
        """Identify the caller for the length of a call, and turn failures into statuses."""
        certificate = x509.load_pem_x509_certificate(
            next(iter(context.auth_context()["x509_pem_cert"]))
        )
        caller = identity_of(certificate)
        self._calls[caller.name] += 1
        try:
            # Checked at each call, since a connection can outlast a certificate.
            if problem := date_problem(certificate):
                raise Refused(f"the certificate of `{caller.name}` {problem}")
            if certificate.serial_number in withdrawn_serials(self._keys, self._authority):
                raise Refused(f"the certificate of `{caller.name}` has been withdrawn")
            if self._calls[caller.name] > MOST_CALLS:
                raise Busy(f"`{caller.name}` has more than {MOST_CALLS} calls open")
            yield caller
        except (Refused, ProtocolError, StudyFailed, Busy) as error:
            log("refused", party=caller.name, why=str(error))
            await context.abort(_CODES[type(error)], str(error))
        except grpc.aio.InternalError:
            log("hung up", party=caller.name)
        except Exception:
            log("fault", party=caller.name, trace=traceback.format_exc())
            await context.abort(_CODES[Busy], "the coordinator met a fault; its log says which")
        finally:
            self._calls[caller.name] -= 1

    def _room(self, ticket: str, caller: Identity) -> Room:
        room = self._relay.rooms.get(ticket)
        if room is None or not _is_member(caller, room.study):
            raise StudyFailed(
                "the coordinator holds no mail of this study for this site. If it lost its folder, "
                "run `veilcluster party` again at every site; nothing is charged twice"
            )
        room.check_present(caller.name)
        self._relay.wake(room)
        return room

    def _check_space(self, party: str, size: int) -> None:
        mailbox = self._relay.mailbox
        if mailbox.bytes_held[party] + size > self._quota:
            raise StudyFailed(
                f"`{party}` would pass its quota of {self._quota / 2**30:g} GiB at the "
                "coordinator, whose operator can raise it with `--quota`"
            )
        if shutil.disk_usage(mailbox.folder).free < 2 * size + SPARE_DISK:
            raise Busy("the coordinator's disk is full")


def _is_member(caller: Identity, study: Study) -> bool:
    return any((party.name, party.key) == (caller.name, caller.pin) for party in study.parties)


def _parse_study(request: pb.JoinRequest) -> Study:
    try:
        study = Study.model_validate_json(request.study_json)
    except ValueError:
        raise Refused("the coordinator cannot read this study; compare your releases") from None
    if study.hash != request.study_hash:
        raise Refused("the study does not have the hash that came with it")
    return study


async def _next_parcel(parcels: AsyncIterator[pb.Parcel]) -> pb.Parcel:
    try:
        async with asyncio.timeout(SLOWEST_PIECE_SECONDS):
            return await anext(parcels)
    except (TimeoutError, StopAsyncIteration):
        raise Busy("the upload was cut short") from None


async def _spool(parcels: AsyncIterator[pb.Parcel], label: Label, body: IO[bytes]) -> None:
    digest = hashlib.sha256()
    while (left := label.size - body.tell()) > 0:
        piece = (await _next_parcel(parcels)).piece
        if len(piece) != min(left, PIECE):
            raise ProtocolError("a piece of the body has the wrong size")
        digest.update(piece)
        body.write(piece)
    if digest.digest() != label.sha256:
        raise ProtocolError("the body does not match its label")
    body.seek(0)
