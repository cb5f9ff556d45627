"""A whole study in this process: the same protocol, with function calls for a network."""

from collections import deque
from collections.abc import Callable, Mapping

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from veil_coordinator.engine import Engine, LocalEngine
from veil_coordinator.job import Job
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.findings import Findings
from veil_core.sealing import Keyring, pin
from veil_core.study import Study
from veil_party.gate.gate import Gate
from veil_party.gate.queries import EncodedRows
from veil_party.ledger import Ledger
from veil_party.member import Member
from veil_party.policy import Policy
from veil_party.protocol import take_part

Observer = Callable[[Envelope], None]


class DirectStudy:
    """The parties of `tables`, with throwaway keys. To the lead, this is its link."""

    def __init__(
        self,
        study: Study,
        tables: Mapping[str, EncodedRows],
        engine: Engine | None = None,
        observe: Observer = lambda envelope: None,
    ) -> None:
        keys = {name: X25519PrivateKey.generate() for name in tables}
        parties = [{"name": name, "key": pin(key)} for name, key in keys.items()]
        self.study = study.changed(parties=parties)
        self.keyrings = {name: Keyring(self.study, name, key) for name, key in keys.items()}
        self.job = Job(self.study, engine or LocalEngine())
        self._tables = tables
        self._observe = observe
        self._members: dict[str, Member] = {}
        self._inbox: deque[Envelope] = deque()

    def run(self) -> Findings:
        study, policy = self.study, Policy.allowing(self.study)
        for name, keyring in self.keyrings.items():
            if name != study.lead:
                gate = Gate(self._tables[name], study, keyring, Ledger(), policy)
                self._members[name] = Member(study, keyring, gate, self.send)
        lead = study.lead
        return take_part(study, self.keyrings[lead], self._tables[lead], Ledger(), policy, self)

    def send(self, envelope: Envelope) -> None:
        self._observe(envelope)
        if envelope.recipient == COORDINATOR:
            for reply in self.job.handle(envelope):
                self.send(reply)
        elif envelope.recipient == self.study.lead:
            self._inbox.append(envelope)
        else:
            self._members[envelope.recipient].handle(envelope)

    def receive(self) -> Envelope:
        return self._inbox.popleft()
