"""A party's whole part in a vertical study, over any link."""

from veil_core.envelopes import Link
from veil_core.findings import Findings
from veil_core.sealing import Keyring
from veil_core.study import Study
from veil_party.consortium import Consortium
from veil_party.lead import Progress
from veil_party.protocol import follow
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy
from veil_party.tables import SiteTable
from veil_party.vertical.lead import conduct_vertical
from veil_party.vertical.member import VerticalMember


def take_part_vertically(
    study: Study,
    keyring: Keyring,
    table: SiteTable,
    ledger: Ledger,
    policy: Policy,
    link: Link,
    progress: Progress = lambda step: None,
) -> tuple[Findings, VerticalMember]:
    """The findings, and the member that can then label the people in common."""
    member = VerticalMember(study, keyring, table, ledger, policy, link.send)
    if keyring.name == study.lead:
        findings = conduct_vertical(study, member, Consortium(member, link), progress)
    else:
        findings = follow(member, link, progress)
    return findings, member
