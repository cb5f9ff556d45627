"""What runs in a forked process: a real role, which pauses wherever a fault may strike.

At each such point it tells its supervisor, and waits. The supervisor answers, or kills it.
"""

import hashlib
import json
import threading
from contextlib import nullcontext

from veil_coordinator.engine import LocalEngine
from veil_coordinator.on_ray import engine as ray_engine
from veil_coordinator.relay import studies as relay
from veil_coordinator.relay.mailbox import Mailbox
from veil_coordinator.relay.room import Room
from veil_coordinator.relay.server import ServerSettings
from veil_core.envelopes import COORDINATOR
from veil_core.transport import Address
from veil_party.network.grpc_link import GrpcLink
from veil_party.site.ledger import Ledger
from veilcluster import outputs
from veilcluster.commands.party import party
from veilcluster.deployment.coordinating import coordinate


class Line:
    """A report in `spent` tells the supervisor nothing. One with another digest is not in it."""

    def __init__(self, name, connection, spent):
        self._name, self._connection, self._spent = name, connection, spent
        self._lock = threading.Lock()

    def __call__(self, moment, step="", **facts):
        report = json.dumps({"moment": moment, "step": step} | facts).encode()
        if (self._name, report) in self._spent:
            return False
        with self._lock:
            self._connection.send(report)
            return json.loads(self._connection.recv(64))


def around(owner, name, before=None, after=None):
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        if before:
            before(*arguments)
        result = original(*arguments, **options)
        if after:
            after(*arguments)
        return result

    setattr(owner, name, wrapped)


def run_party(pause, folder, name):
    def at(moment):
        return lambda _, envelope: pause(
            moment,
            envelope.step,
            recipient=envelope.recipient,
            digest=hashlib.sha256(envelope.body).hexdigest(),
        )

    around(GrpcLink, "join", after=lambda _: pause("acknowledged", "join"))
    around(GrpcLink, "send", at("unsent"), at("acknowledged"))
    around(Ledger, "charge", after=lambda *_: pause("stored", "charge"))
    around(Ledger, "store", after=lambda _, study, step, *rest: pause("uncommitted", step))
    around(outputs, "write_labels", before=lambda *_: pause("half written", "results"))
    party(folder / "study.toml", folder / f"{name}.site", folder / name)


def run_coordinator(pause, folder, case):
    def at(moment):
        return lambda _, ticket, label, body: pause(
            moment, label.step, sender=label.sender, recipient=label.recipient
        )

    def pass_deadline_if_told(room):
        if not room.why_halted and pause("waiting", awaited=room.awaited()):
            room._last_progress -= room.study.attendance.deadline_seconds

    def joined(_, party):
        pause("unacknowledged", "join", sender=party, recipient=COORDINATOR)

    if not case.on_ray:
        ray_engine.ray_engine = lambda address: nullcontext(LocalEngine())
    if case.leaves_at:
        relay.TICK_SECONDS = 0.05
        around(Room, "enforce_deadline", before=pass_deadline_if_told)
    around(Room, "join", after=joined)
    around(Mailbox, "store", at("unstored"), at("unacknowledged"))
    around(outputs, "coordinator_page", before=lambda *_: pause("half written", "results"))
    settings = ServerSettings(Address("127.0.0.1", 0), folder / "keys", folder / "state", 2**30)
    coordinate(
        settings,
        None,
        folder / "state" / "reports",
        announce=lambda address: pause("listening", port=address.port),
    )
