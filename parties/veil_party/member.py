"""What every party does in a study: answer the lead, through its gate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from veil_core.envelopes import Envelope
from veil_core.errors import ProtocolError
from veil_core.findings import Findings
from veil_core.job_messages import FINISH, Done
from veil_core.sealing import Keyring
from veil_core.study import Study
from veil_core.wire import Message, parse
from veil_party.gate.gate import Gate
from veil_party.messages import MASK, SHIFT, Basis, MaskReply, MaskRequest, SumReply, SumRequest
from veil_party.steps.mask import mask_own_rows, upload
from veil_party.steps.shift import open_turn, shift

Send = Callable[[Envelope], None]


class Respondent(ABC):
    """The sealed mail, the shift and the close, which every kind of study has."""

    def __init__(self, study: Study, keyring: Keyring, send: Send) -> None:
        self.study = study
        self.keyring = keyring
        self.findings: Findings | None = None
        self._send = send

    def handle(self, envelope: Envelope) -> None:
        """Open a request from the lead, and send it the sealed reply."""
        name, lead = self.keyring.name, self.study.lead
        if (envelope.sender, envelope.recipient) != (lead, name):
            raise ProtocolError("a request came from someone other than the lead")
        reply = self.reply(envelope.step, self.keyring.unseal(envelope).body)
        self._send(self.keyring.seal(Envelope(name, lead, envelope.step, reply.to_bytes())))

    def reply(self, step: str, request: bytes) -> Message:
        if step == SHIFT:
            if self.keyring.name != self.study.shifter:
                raise ProtocolError("the lead asked the wrong party for the shift")
            return shift(self.study, self.keyring, parse(Basis, request))
        if step == FINISH:
            findings = parse(Findings, request)
            if findings.model.columns != self.study.features:
                raise ProtocolError("the lead's model is not for this study's columns")
            self.findings = findings
            return Done()
        return self.answer(step, request)

    @abstractmethod
    def answer(self, step: str, request: bytes) -> Message:
        """The reply to a request about the party's table."""

    def send_all(self, envelopes: Iterator[Envelope]) -> int:
        count = 0
        for envelope in envelopes:
            self._send(envelope)
            count += 1
        return count


class Member(Respondent):
    def __init__(self, study: Study, keyring: Keyring, gate: Gate, send: Send) -> None:
        super().__init__(study, keyring, send)
        self.gate = gate

    def answer(self, step: str, request: bytes) -> Message:
        if step == MASK:
            return self._mask(parse(MaskRequest, request))
        asked = parse(SumRequest, request)
        return SumReply(sums=self.gate.sums(step, asked.query, asked.share, pooled=True))

    def _mask(self, request: MaskRequest) -> MaskReply:
        name = self.keyring.name
        turn = open_turn(self.study, self.keyring, request.basis, request.shift)
        masked, cloud, sums = mask_own_rows(self.study, name, self.gate, request)
        parts = self.send_all(upload(name, masked, turn))
        return MaskReply(parts=parts, cloud=cloud, common_sums=sums)
