"""A party's link over gRPC. It only dials out, and dials again by itself."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import grpc

from veil_core.envelopes import LARGEST_BODY, Envelope
from veil_core.errors import InputError, ProtocolError, Refused, StudyFailed, VeilError
from veil_core.study import Study
from veil_core.transport import BATCH, LABEL_COST, VERSION, label_of, parcels, printable, receipt
from veil_party.network.enquiries import rival_problem, waiting_for
from veil_party.network.route import PROBE_SECONDS, Blocked, Route
from veil_protos import relay_pb2 as pb
from veil_protos.relay_pb2_grpc import RelayStub

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 10.0
CALL_SECONDS = 120.0  # for calls without a large body; keepalive pings watch over the others
LARGEST_STUDY = 4 * 2**20 - 1024  # it travels as one gRPC message

T = TypeVar("T")
Notify = Callable[[str], None]

_FINAL: dict[grpc.StatusCode, type[VeilError]] = {
    grpc.StatusCode.PERMISSION_DENIED: Refused,
    grpc.StatusCode.INVALID_ARGUMENT: ProtocolError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ProtocolError,
    grpc.StatusCode.ABORTED: StudyFailed,
}


class Halted(StudyFailed):
    """The study has stopped for a cause that lies with another member."""


class GrpcLink:
    """`notify` hears, in plain words, whatever the party is waiting for."""

    def __init__(self, route: Route, study: Study, notify: Notify = lambda news: None) -> None:
        self._route, self._study, self._notify = route, study, notify
        self._dialled: tuple[grpc.Channel, RelayStub] | None = None
        self._is_stale = False
        self._ticket = ""
        self._receipts: set[bytes] = set()
        self._inbox: deque[Envelope] = deque()
        self._received = 0
        self._news = ""

    def close(self) -> None:
        if self._dialled:
            self._dialled[0].close()
            self._dialled = None

    @property
    def _stub(self) -> RelayStub:
        if self._dialled is None or self._is_stale:
            channel = self._route.channel()
            self.close()  # only now, since gRPC shuts itself down with its last channel
            self._dialled, self._is_stale = (channel, RelayStub(channel)), False
        return self._dialled[1]

    def join(self) -> None:
        json = self._study.model_dump_json(exclude_defaults=True).encode()
        if len(json) > LARGEST_STUDY:
            raise InputError("the study is larger than 4 MiB; use a smaller basis.matrix")
        request = pb.JoinRequest(version=VERSION, study_hash=self._study.hash, study_json=json)
        reply = self._insist(lambda: self._stub.Join(request, timeout=CALL_SECONDS))
        self._ticket, self._receipts = reply.ticket, set(reply.receipts)

    def wait_for_everyone(self, check: Callable[[], None]) -> None:
        """`check` runs every few seconds and last of all, and may raise to end the wait."""
        request = pb.GatherRequest(ticket=self._ticket)
        while True:
            status = self._insist(lambda: self._stub.Gather(request, timeout=CALL_SECONDS))
            check()
            if status.state in (pb.STATE_RUNNING, pb.STATE_FINISHED):
                return
            self._heed(status)

    def send(self, envelope: Envelope) -> None:
        label = label_of(envelope, self._ticket)
        if receipt(label.recipient, label.step, label.sha256) not in self._receipts:
            self._insist(lambda: self._stub.Send(parcels(label, envelope.body)))

    def receive(self) -> Envelope:
        while not self._inbox:
            status = self._insist(self._collect)
            if status is not None and not self._inbox:  # a call that broke off may have filled it
                self._heed(status)
        return self._inbox.popleft()

    def leave(self, reason: pb.Reason.ValueType) -> None:
        """Spare the others a wait until the deadline, if the coordinator can be reached."""
        with suppress(grpc.RpcError, Blocked, Refused):
            request = pb.LeaveRequest(ticket=self._ticket, reason=reason)
            self._stub.Leave(request, timeout=PROBE_SECONDS)

    def _collect(self) -> pb.StudyStatus | None:
        """Put the waiting mail in the inbox, or return the status if there is none."""
        stream = self._stub.Receive(pb.ReceiveRequest(ticket=self._ticket, after=self._received))
        size = 0
        for parcel in stream:
            if parcel.HasField("status"):
                return parcel.status
            label = parcel.label
            if size >= BATCH or label.size > LARGEST_BODY or label.number <= self._received:
                raise ProtocolError("the coordinator sent mail that is too large or out of order")
            body = _body(label, stream)
            self._inbox.append(Envelope(label.sender, label.recipient, label.step, body))
            self._received, size = label.number, size + label.size + LABEL_COST
        if not size:
            raise ProtocolError("the coordinator sent neither mail nor a status")
        return None

    def _heed(self, status: pb.StudyStatus) -> None:
        if status.state == pb.STATE_HALTED:
            raise Halted(
                f"the study has halted: {printable(status.why_halted)}. Once that is put right, "
                "run `veilcluster party` again at every site; nothing is charged twice"
            )
        if status.state == pb.STATE_FINISHED:
            raise ProtocolError("the study ended without the message that this site awaits")
        news = f"The study is {waiting_for(status)}."
        if status.state == pb.STATE_GATHERING:
            known = self._insist(
                lambda: self._stub.Status(pb.StatusRequest(), timeout=CALL_SECONDS)
            )
            if problem := rival_problem(self._study, list(known.studies)):
                news += f" Note: {problem}."
        self._say(news)

    def _say(self, news: str) -> None:
        if news != self._news:
            self._news = news
            self._notify(news)

    def _insist(self, call: Callable[[], T]) -> T:
        """Repeat a call until it is answered or refused, or the study's deadline has passed."""
        pause, first_failure = FIRST_PAUSE, None
        while True:
            try:
                return call()
            except (Blocked, Refused) as error:
                details = str(error)
            except grpc.RpcError as error:
                details = printable(error.details() or "")
                if kind := _FINAL.get(error.code()):
                    raise kind(f"the coordinator says: {details}") from None
            why = self._obstacle() or details
            first_failure = first_failure or time.monotonic()
            if time.monotonic() - first_failure > self._study.attendance.deadline_seconds:
                raise StudyFailed(f"the coordinator stayed out of reach until the deadline: {why}")
            self._say(f"Trying the coordinator again ({why})")
            time.sleep(pause)
            pause = min(1.5 * pause, LONGEST_PAUSE)
            self._is_stale = True

    def _obstacle(self) -> str | None:
        try:
            list(self._route.probe())
        except (Blocked, Refused) as error:
            # Before joining, a wrong certificate is a mistake to report. Later it is an outage.
            if isinstance(error, Refused) and not self._ticket:
                raise
            return str(error)
        return None


def _body(label: pb.Label, stream: Iterator[pb.Parcel]) -> bytes:
    body = bytearray()
    while len(body) < label.size and (piece := next(stream, pb.Parcel()).piece):
        body += piece
    if len(body) != label.size:
        raise ProtocolError("the coordinator sent an envelope that does not match its label")
    return bytes(body)
