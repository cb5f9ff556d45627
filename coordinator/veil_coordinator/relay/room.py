"""One study at the relay: whose mail is where, who is awaited, and what its deadline brings.

The lead conducts. Each of its envelopes is answered by one with the same step, so the labels alone
tell how far the study has come.
"""

import asyncio
import bisect
import hashlib
import io
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO

from veil_coordinator.relay.logs import log
from veil_coordinator.relay.mailbox import Label, Mailbox
from veil_core.attendance import ABSENT, BASIS_SETTLED
from veil_core.envelopes import COORDINATOR, LARGEST_BODY, Envelope
from veil_core.errors import ProtocolError, StudyFailed
from veil_core.job_messages import CLUSTER, FINISH, POINTS
from veil_core.study import Study
from veil_core.transport import HASH_SHOWN, listed, receipt
from veil_protos import relay_pb2 as pb

MOST_STEPS = 5000  # from one sender to one recipient
PRESENCE_SECONDS = 60  # a waiting party calls every five

WHY_LEFT = {
    pb.REASON_REFUSED: "its policy or budget does not allow what was asked",
    pb.REASON_BAD_MESSAGE: "it received a malformed or forged message",
}


class Room:
    def __init__(self, study: Study, ticket: str, opener: str, mailbox: Mailbox) -> None:
        self.study, self.ticket, self.opener = study, ticket, opener
        self.absent: list[str] = []
        self.why_halted = ""  # a halt is never final: joining again lifts it
        self._mailbox = mailbox
        self._joined = mailbox.joined(ticket)  # empty until the study has gathered
        self._heard_at: dict[str, float] = {}  # before then, when each party last called
        self._digests: dict[tuple[str, str, str], bytes] = {}
        self._inboxes: defaultdict[str, list[tuple[int, Label]]] = defaultdict(list)
        self._steps: Counter[tuple[str, str]] = Counter()
        self._unanswered: set[tuple[str, str]] = set()
        self._asked: set[str] = set()
        self._step = ""
        self._told_to_finish: set[str] = set()
        self._bells: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._last_progress = time.monotonic()
        for number, label in mailbox.labels(ticket):
            self._file(number, label)
        if self.finished:  # the coordinator may have died between the last envelope and this
            mailbox.discard_own_mail(ticket)

    @property
    def gathered(self) -> bool:
        return bool(self._joined)

    @property
    def finished(self) -> bool:
        if self._step != FINISH or self._unanswered:
            return False
        expected = {COORDINATOR, *self.study.roster} - {self.study.lead, *self.absent}
        return expected <= self._told_to_finish

    def awaited(self) -> list[str]:
        if self.finished:
            return []
        if not self.gathered:
            return self._not_here()
        return sorted({name for name, _ in self._unanswered}) or [self.study.lead]

    def status(self) -> pb.StudyStatus:
        state = pb.STATE_RUNNING if self.gathered else pb.STATE_GATHERING
        if self.finished:
            state = pb.STATE_FINISHED
        elif self.why_halted:
            state = pb.STATE_HALTED
        return pb.StudyStatus(
            study_hash=self.study.hash,
            name=self.study.name,
            run=min(self.study.run, 2**63),
            state=state,
            step=self._step,
            awaited=self.awaited(),
            absent=self.absent,
            seconds_waited=time.monotonic() - self._last_progress,
            why_halted=self.why_halted,
        )

    def log(self, event: str, **facts: object) -> None:
        log(event, study=self.study.hash[:HASH_SHOWN], **facts)

    def join(self, party: str) -> None:
        self._mailbox.touch(self.ticket)
        is_new = not self.gathered and party not in self._heard_at
        if is_new or self.why_halted:  # a site that keeps crashing must not put the deadline off
            self._last_progress = time.monotonic()
        self.why_halted = ""
        self.log("joined", party=party)
        self.note_waiting(party)

    def note_waiting(self, party: str) -> None:
        """Sites pay when the study gathers, so that happens only while all of them are there."""
        if not self.why_halted:
            self._heard_at[party] = asyncio.get_running_loop().time()
            self._gather_if_complete()

    def note_gone(self, party: str) -> None:
        self._heard_at[party] = -math.inf

    def leave(self, party: str, reason: pb.Reason.ValueType) -> None:
        why = WHY_LEFT.get(reason, "it met a fault of its own")
        self.log("left", party=party, why=why)
        self.note_gone(party)
        if not self.finished and not self.why_halted and not self._can_spare([party]):
            self.halt(f"`{party}` stopped: {why}")

    def halt(self, why: str) -> None:
        self.why_halted = why
        self.log("halted", why=why)
        self._heard_at.clear()
        self._ring_all()

    def check_present(self, party: str) -> None:
        if party in self.absent:
            raise StudyFailed(f"the study went on without `{party}`, which missed the deadline")

    def holds(self, label: Label) -> bool:
        """Whether this very envelope is here already. Raises if it must not be accepted."""
        self.check_present(label.sender)
        if (digest := self._digests.get(label.address)) is not None:
            if digest != label.sha256:
                raise ProtocolError(f"`{label.sender}` has sent other bytes for step {label.step}")
            return True
        if label.size > LARGEST_BODY:
            raise ProtocolError(f"an envelope may hold at most {LARGEST_BODY >> 20} MiB")
        if not re.fullmatch(r"[\w/.:-]{1,100}", label.step) or label.step.startswith(ABSENT):
            raise ProtocolError("malformed name of a step")
        if label.recipient not in {COORDINATOR, *self.study.roster} - {label.sender}:
            raise ProtocolError("the recipient is not another member of the study")
        if self._steps[label.sender, label.recipient] >= MOST_STEPS:
            raise ProtocolError(f"more than {MOST_STEPS} envelopes to `{label.recipient}`")
        if not self._is_in_turn(label):
            raise ProtocolError(f"`{label.sender}` sent step {label.step} out of turn")
        return False

    def receipts(self, sender: str) -> Iterator[bytes]:
        for (by, recipient, step), digest in self._digests.items():
            if by == sender:
                yield receipt(recipient, step, digest)

    def accept(self, label: Label, body: IO[bytes]) -> None:
        step = self._step
        self._file(self._mailbox.store(self.ticket, label, body), label)
        self._last_progress = time.monotonic()
        self._bells[label.recipient].set()
        if self._step != step:
            self.log("step", step=self._step)
        if self.finished:
            self._mailbox.discard_own_mail(self.ticket)
            self.log("finished", absent=self.absent)
            self._ring_all()

    def post(self, envelope: Envelope) -> None:
        """Send the coordinator's own envelope. After a restart, the first version stands."""
        digest = hashlib.sha256(envelope.body).digest()
        label = Label(COORDINATOR, envelope.recipient, envelope.step, len(envelope.body), digest)
        if label.address not in self._digests:
            self.accept(label, io.BytesIO(envelope.body))

    def next_mail(self, recipient: str, after: int) -> tuple[int, Label] | None:
        inbox = self._inboxes[recipient]
        position = bisect.bisect_right(inbox, after, key=lambda mail: mail[0])
        return inbox[position] if position < len(inbox) else None

    async def wait(self, waiter: str, until: Callable[[], object], seconds: float | None) -> None:
        """Return when `until` is true, the study halts or finishes, or the time is up."""
        bell = self._bells[waiter]
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (until() or self.why_halted or self.finished):
                    bell.clear()
                    await bell.wait()

    def enforce_deadline(self) -> None:
        attendance = self.study.attendance
        if self.why_halted or time.monotonic() - self._last_progress < attendance.deadline_seconds:
            return
        late = [name for name in self.awaited() if name != COORDINATOR]
        if late and self._can_spare(late):
            for name in late:
                self.log("absent", party=name)
                self.post(Envelope(COORDINATOR, self.study.lead, ABSENT + name, b""))
            self._gather_if_complete()
            self._ring_all()
        elif late:
            what = f"answer step {self._step}" if self.gathered and self._step else "join"
            self.halt(f"{listed(late)} did not {what} within {attendance.deadline_hours:g} hours")

    def _not_here(self) -> list[str]:
        since = asyncio.get_running_loop().time() - PRESENCE_SECONDS
        here = {party for party, heard in self._heard_at.items() if heard > since}
        return sorted(set(self.study.roster) - here - set(self.absent))

    def _gather_if_complete(self) -> None:
        if not self.gathered and not self._not_here():
            present = set(self.study.roster) - set(self.absent)
            self._mailbox.join(self.ticket, present)
            self._joined = present
            self._ring_all()

    def _can_spare(self, parties: list[str]) -> bool:
        heard = any(self._steps[party, self.study.lead] for party in parties)
        is_needed = heard and BASIS_SETTLED not in self._asked
        return not is_needed and self.study.can_spare([*self.absent, *parties])

    def _is_in_turn(self, label: Label) -> bool:
        if not self.gathered or self.finished:
            return False
        if label.sender == self.study.lead:
            return self._step != FINISH or label.step == FINISH
        if label.recipient == self.study.lead:
            return (label.sender, label.step) in self._unanswered
        is_asked = (label.sender, self._step) in self._unanswered
        return is_asked and label.recipient == COORDINATOR and label.step.startswith(POINTS)

    def _file(self, number: int, label: Label) -> None:
        self._digests[label.address] = label.sha256
        self._inboxes[label.recipient].append((number, label))
        self._steps[label.sender, label.recipient] += 1
        if label.step.startswith(ABSENT):
            self._leave_out(label.step.removeprefix(ABSENT))
        elif label.recipient == self.study.lead:
            self._unanswered.discard((label.sender, label.step))
        elif label.sender == self.study.lead and not label.step.startswith(POINTS):
            self._step = label.step
            self._asked.add(label.step)
            if label.recipient not in self.absent:
                self._unanswered.add((label.recipient, label.step))
            if label.step == FINISH:
                self._told_to_finish.add(label.recipient)

    def _leave_out(self, party: str) -> None:
        self.absent.append(party)
        self._unanswered = {asked for asked in self._unanswered if asked[0] != party}
        if CLUSTER not in self._asked:  # its upload may be partial, so none of it is clustered
            inbox = self._inboxes[COORDINATOR]
            inbox[:] = [(number, label) for number, label in inbox if label.sender != party]

    def _ring_all(self) -> None:
        for bell in self._bells.values():
            bell.set()
