"""A whole study in this process: the same protocol, with function calls for a network."""

from collections import deque
from collections.abc import Callable, Mapping

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from veil_coordinator.engine import LocalEngine
from veil_coordinator.job import Job
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.findings import Findings
from veil_core.sealing import Keyring, pin
from veil_core.study import Study
from veil_party.consortium import Consortium
from veil_party.gate.gate import Gate
from veil_party.gate.queries import EncodedRows
from veil_party.lead import conduct
from veil_party.member import Member
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy
from veil_party.tables import SiteTable
from veil_party.vertical.lead import conduct_vertical
from veil_party.vertical.member import VerticalMember

Observer = Callable[[Envelope], None]


class DirectStudy:
    """The parties of `tables`, with throwaway keys. To the lead, this is its link."""

    def __init__(
        self,
        study: Study,
        tables: Mapping[str, EncodedRows],
        observe: Observer = lambda envelope: None,
    ) -> None:
        keys = {name: X25519PrivateKey.generate() for name in tables}
        parties = [{"name": name, "key": pin(key)} for name, key in keys.items()]
        self.study = study.changed(parties=parties)
        self.keyrings = {name: Keyring(self.study, name, key) for name, key in keys.items()}
        self.ledgers = {name: Ledger() for name in tables}
        self.members: dict[str, Member | VerticalMember] = {}
        self.tables = tables
        self._observe = observe
        self._inbox: deque[Envelope] = deque()

    def run(self) -> Findings:
        """Running it again is a restart of every role: the ledgers' answers are resent."""
        self.job = Job(self.study, LocalEngine())
        self._inbox.clear()
        self.members = {name: self._member(name) for name in self.study.roster}
        lead = self.members[self.study.lead]
        if isinstance(lead, VerticalMember):
            return conduct_vertical(self.study, lead, Consortium(lead, self), lambda step: None)
        return conduct(self.study, lead.gate, Consortium(lead, self), lambda step: None)

    def _member(self, name: str) -> Member | VerticalMember:
        study, keyring, table = self.study, self.keyrings[name], self.tables[name]
        ledger, policy = self.ledgers[name], Policy.allowing(study)
        if study.is_vertical:
            assert isinstance(table, SiteTable)  # only that has ids
            return VerticalMember(study, keyring, table, ledger, policy, self.send)
        return Member(study, keyring, Gate(table, study, keyring, ledger, policy), self.send)

    def send(self, envelope: Envelope) -> None:
        self._observe(envelope)
        if envelope.recipient == COORDINATOR:
            for reply in self.job.handle(envelope):
                self.send(reply)
        elif envelope.recipient == self.study.lead:
            self._inbox.append(envelope)
        else:
            self.members[envelope.recipient].handle(envelope)

    def receive(self) -> Envelope:
        return self._inbox.popleft()
