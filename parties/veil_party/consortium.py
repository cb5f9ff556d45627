"""The lead's side of a conversation: put a step to others, and wait until each has answered."""

from collections.abc import Mapping

from veil_core.arrays import Ints
from veil_core.envelopes import COORDINATOR, Envelope, Link
from veil_core.errors import ProtocolError
from veil_core.wire import M, Message, parse
from veil_party.gate.queries import SumQuery
from veil_party.member import Member
from veil_party.messages import SumReply, SumRequest


class Consortium:
    def __init__(self, member: Member, link: Link) -> None:
        self.member = member  # the lead is a party like any other
        self.roster = member.study.roster
        self._link = link

    def ask(self, step: str, requests: Mapping[str, Message], kind: type[M]) -> dict[str, M]:
        """Replies in the order of the requests, however they arrive."""
        keyring = self.member.keyring
        for name, request in requests.items():
            if name != keyring.name:
                envelope = Envelope(keyring.name, name, step, request.to_bytes())
                self._link.send(envelope if name == COORDINATOR else keyring.seal(envelope))

        bodies = {}
        if own := requests.get(keyring.name):
            bodies[keyring.name] = self.member.reply(step, own.to_bytes()).to_bytes()
        while len(bodies) < len(requests):
            reply = self._link.receive()
            if reply.step != step or reply.sender not in requests or reply.sender in bodies:
                raise ProtocolError(f"a message arrived out of order during step {step}")
            opened = reply if reply.sender == COORDINATOR else keyring.unseal(reply)
            bodies[reply.sender] = opened.body
        return {name: parse(kind, bodies[name]) for name in requests}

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
