"""A party's whole part in a study, over any link."""

from veil_core.envelopes import Link
from veil_core.errors import ProtocolError
from veil_core.findings import Findings
from veil_core.job_messages import FINISH
from veil_core.sealing import Keyring
from veil_core.study import Study
from veil_party.consortium import Consortium
from veil_party.gate.gate import Gate
from veil_party.gate.queries import EncodedRows
from veil_party.lead import Progress, conduct
from veil_party.member import Member, Respondent
from veil_party.messages import MASK, SHIFT
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy

_STEP_OF_REQUEST = {
    "size": "Basis",
    SHIFT: "Shift",
    MASK: "Mask",
    "masking": "Mask",
    "refinement": "Refine",
    FINISH: "Score",
}


def take_part(
    study: Study,
    keyring: Keyring,
    table: EncodedRows,
    ledger: Ledger,
    policy: Policy,
    link: Link,
    progress: Progress = lambda step: None,
) -> Findings:
    """After a restart, call this again: every step repeats from the stored answers."""
    member = Member(study, keyring, Gate(table, study, keyring, ledger, policy), link.send)
    if keyring.name == study.lead:
        return conduct(study, member.gate, Consortium(member, link), progress)
    return follow(member, link, progress)


def follow(member: Respondent, link: Link, progress: Progress) -> Findings:
    """Answer the lead until it hands out the findings."""
    while member.findings is None:
        request = link.receive()
        if step := _STEP_OF_REQUEST.get(request.step.removesuffix("/1")):
            progress(step)
        member.handle(request)
    if not member.findings.fit(member.study):
        raise ProtocolError("the lead's result does not have the study's shape")
    return member.findings
