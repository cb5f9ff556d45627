"""The lead's side of a conversation: put a step to others, and wait until each has answered."""

from collections.abc import Mapping

from veil_core.arrays import Ints
from veil_core.attendance import ABSENT, BASIS_SETTLED
from veil_core.envelopes import COORDINATOR, Envelope, Link
from veil_core.errors import ProtocolError
from veil_core.wire import M, Message, parse
from veil_party.gate.queries import SumQuery
from veil_party.member import Respondent
from veil_party.messages import SumReply, SumRequest


class Consortium:
    def __init__(self, member: Respondent, link: Link) -> None:
        self.member = member  # the lead is a party like any other
        self.absent: list[str] = []
        self._link = link
        self._heard: set[str] = set()
        self._basis_settled = False

    @property
    def roster(self) -> tuple[str, ...]:
        """The parties that are still there."""
        return tuple(name for name in self.member.study.roster if name not in self.absent)

    def ask(self, step: str, requests: Mapping[str, Message], kind: type[M]) -> dict[str, M]:
        """Replies in the order of the requests, however they arrive. Absent sites give none."""
        keyring = self.member.keyring
        self._basis_settled |= step == BASIS_SETTLED
        for name, request in requests.items():
            if name != keyring.name:
                envelope = Envelope(keyring.name, name, step, request.to_bytes())
                self._link.send(envelope if name == COORDINATOR else keyring.seal(envelope))

        bodies = {}
        if own := requests.get(keyring.name):
            bodies[keyring.name] = self.member.reply(step, own.to_bytes()).to_bytes()
        awaited = set(requests) - {keyring.name}
        while awaited:
            reply = self._link.receive()
            if reply.sender == COORDINATOR and reply.step.startswith(ABSENT):
                self._go_on_without(reply.step.removeprefix(ABSENT), awaited)
                continue
            if reply.step != step or reply.sender not in awaited:
                raise ProtocolError(f"a message arrived out of order during step {step}")
            awaited.remove(reply.sender)
            opened = reply if reply.sender == COORDINATOR else keyring.unseal(reply)
            bodies[reply.sender] = opened.body
        self._heard.update(bodies)
        return {name: _parsed(kind, name, bodies[name]) for name in requests if name in bodies}

    def ask_one(self, name: str, step: str, request: Message, kind: type[M]) -> M:
        return self.ask(step, {name: request}, kind)[name]

    def sums(self, step: str, query: SumQuery, share: int) -> dict[str, Ints]:
        """Every party's term of one pooled sum."""
        requests = dict.fromkeys(self.roster, SumRequest(query=query, share=share))
        terms = {name: reply.sums for name, reply in self.ask(step, requests, SumReply).items()}
        for name, term in terms.items():
            if term.shape != query.shape(self.member.study):
                raise ProtocolError(f"`{name}` sent sums of the wrong shape in step {step}")
        return terms

    def _go_on_without(self, name: str, awaited: set[str]) -> None:
        """The coordinator keeps the clock, but it cannot leave out more than the study allows."""
        is_needed = name in self._heard and not self._basis_settled
        if (
            name not in awaited
            or is_needed
            or not self.member.study.can_spare([*self.absent, name])
        ):
            raise ProtocolError("the coordinator left out a site that the study cannot spare")
        awaited.remove(name)
        self.absent.append(name)


def _parsed(kind: type[M], sender: str, body: bytes) -> M:
    try:
        return parse(kind, body)
    except ProtocolError as error:
        raise ProtocolError(f"`{sender}` sent a {error}") from None
