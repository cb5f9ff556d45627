"""All the studies at one coordinator, and the running of its own part in each."""

import asyncio
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import Protocol, TypeVar

from veil_coordinator.relay.logs import log
from veil_coordinator.relay.mailbox import Label, Mailbox
from veil_coordinator.relay.room import Room
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import ProtocolError, Refused
from veil_core.study import Study

MOST_UNFINISHED = 50  # studies that one party has opened
KEEP_SECONDS = 30 * 24 * 3600  # longer than the longest deadline
TICK_SECONDS = 0.25
PAUSES = (0, 0, 2, 10, 60)  # seconds before each attempt to compute; a node's restart fits in them

T = TypeVar("T")
R = TypeVar("R")


class Part(Protocol):
    """The coordinator's part in one study."""

    def handle(self, envelope: Envelope) -> list[Envelope]:
        """Answer the next envelope. This may compute for a long time."""

    def close(self) -> None: ...


class Relay:
    def __init__(self, mailbox: Mailbox, new_part: Callable[[Study], Part]) -> None:
        self.mailbox = mailbox
        self.rooms: dict[str, Room] = {}
        self._new_part = new_part
        self._workers: dict[str, asyncio.Task[None]] = {}
        # However many studies a party leads, it keeps one computation busy at a time.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        for ticket, opener, json in mailbox.studies():
            try:
                self.rooms[ticket] = Room(Study.model_validate_json(json), ticket, opener, mailbox)
            except ValueError:
                log("unreadable study", opener=opener)

    def room_for(self, study: Study, json: bytes, party: str) -> Room:
        for room in self.rooms.values():
            if room.study.hash == study.hash:
                return room
        opened = [room for room in self.rooms.values() if room.opener == party]
        if sum(not room.finished for room in opened) >= MOST_UNFINISHED:
            raise Refused(f"`{party}` has {MOST_UNFINISHED} unfinished studies at the coordinator")
        ticket = self.mailbox.open_study(json, party)
        room = self.rooms[ticket] = Room(study, ticket, party, self.mailbox)
        room.log("opened", name=study.name, run=study.run, parties=len(study.roster))
        return room

    def wake(self, room: Room) -> None:
        """Take up the coordinator's part. A study in which nobody calls costs no computing."""
        if room.ticket not in self._workers and not (room.finished or room.why_halted):
            self._workers[room.ticket] = worker = asyncio.create_task(self._work(room))
            worker.add_done_callback(lambda _: self._workers.pop(room.ticket))

    def stop(self) -> None:
        for worker in self._workers.values():
            worker.cancel()

    async def keep_time(self) -> None:
        while True:
            try:
                for ticket in self.mailbox.forget_idle(KEEP_SECONDS):
                    if room := self.rooms.pop(ticket, None):
                        room.halt("idle for so long that its mail was deleted")
                for _ in range(round(3600 / TICK_SECONDS)):
                    await asyncio.sleep(TICK_SECONDS)
                    for room in self.rooms.values():
                        room.enforce_deadline()
            except Exception:  # a full disk must not switch deadlines off for good
                log("fault", trace=traceback.format_exc())
                await asyncio.sleep(60)

    async def _work(self, room: Room) -> None:
        for pause in PAUSES:
            await room.wait(COORDINATOR, lambda: False, pause)
            try:
                while not (room.finished or room.why_halted):
                    with closing(await _in_thread(self._new_part, room.study)) as part:
                        await self._answer_mail(room, part)
                return None
            except Exception:  # such as a lost Ray node: the stored mail rebuilds the state
                room.log("fault", trace=traceback.format_exc())
        return room.halt("the coordinator's computation failed; its log says why")

    async def _answer_mail(self, room: Room, part: Part) -> None:
        """Return when the study stops, or loses a site and so must be replayed without it."""
        done, absent = 0, len(room.absent)

        def next_mail() -> tuple[int, Label] | None:
            return room.next_mail(COORDINATOR, done)

        while True:
            await room.wait(COORDINATOR, next_mail, seconds=None)
            async with self._turns[room.study.lead]:
                if room.finished or room.why_halted or len(room.absent) > absent:
                    return
                if (mail := next_mail()) is None:
                    continue
                done, label = mail
                envelope = Envelope(*label.address, self.mailbox.read(done))
                try:
                    replies = await _in_thread(part.handle, envelope)
                except ProtocolError as error:
                    room.halt(f"`{label.sender}` sent a bad message at step {label.step}: {error}")
                    return
            for reply in replies:
                room.post(reply)


def _in_thread(function: Callable[[T], R], argument: T) -> asyncio.Future[R]:
    """Like `asyncio.to_thread`, but stopping the coordinator does not wait for the result."""
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(function(argument))
        except Exception as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
