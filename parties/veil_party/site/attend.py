"""A real site in a study: the checks at home, the wait for the others, and its part."""

import hashlib
import zlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from veil_core.envelopes import Envelope, Link
from veil_core.errors import InputError, ProtocolError, Refused
from veil_core.findings import Findings
from veil_core.study import Study
from veil_party.gate.accounting import cost_of
from veil_party.gate.gate import BATCH_ROWS
from veil_party.lead import Progress
from veil_party.network.grpc_link import GrpcLink, Halted, Notify
from veil_party.protocol import take_part
from veil_party.site.ledger import Ledger
from veil_party.site.reservations import reserved
from veil_party.site.site_file import Site
from veil_party.tables import SiteTable
from veil_party.vertical.intersection import ids_to_match
from veil_party.vertical.protocol import take_part_vertically
from veil_protos import relay_pb2 as pb

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def check_allowed(site: Site, study: Study, ledger: Ledger) -> None:
    policy = site.policy
    policy.check(study.at(site.name))
    ledger.check_room(study.hash, study.name, cost_of(study), policy.total_epsilon, policy.delta)


def check_approved(study: Study, ledger: Ledger) -> None:
    if not ledger.is_approved(study.hash):
        versions = {
            decision.study for decision in ledger.decisions() if decision.name == study.name
        }
        changed = versions and study.hash not in versions
        state = "has changed since it was approved" if changed else "is not approved at this site"
        raise Refused(f"study {study.name} {state}; run `veilcluster approve` on it")


@dataclass(frozen=True)
class CheckedTable:
    table: SiteTable
    path: Path
    digest: str

    def changed(self) -> InputError:
        return InputError(
            f"{self.path}: has changed since this study began, and its answers would not fit "
            "together. Restore the table, or raise the study's `run` to start a new one"
        )


def checked_table(site: Site, study: Study, ledger: Ledger) -> CheckedTable:
    """Once this has passed, nothing fails because of the table's rows."""
    table = site.read_table(study)
    if len(table.features) > study.privacy.most_rows:
        raise InputError(f"{site.table}: has more rows than the study's privacy.most_rows")
    if study.is_vertical:
        ids_to_match(table)
    checked = CheckedTable(table, site.table, _digest(table, study))
    if ledger.digest(study.hash, "table") not in (None, checked.digest):
        raise checked.changed()
    return checked


def _digest(table: SiteTable, study: Study) -> str:
    """A sum of hashes of whole rows, so it ignores their order. It stays at the site."""
    total = len(table.features)
    for start in range(0, len(table.features), BATCH_ROWS):
        part = slice(start, start + BATCH_ROWS)
        words = [table.features[part].view(np.uint32), table.outcomes[part].view(np.uint32)]
        if study.is_vertical and table.ids is not None:
            words.append(np.array([[zlib.crc32(text.encode())] for text in table.ids[part]], "u4"))
        rows = np.hstack(words)
        mixed = rows @ np.cumprod(np.full(rows.shape[1], _ODD_MULTIPLIER))
        total += int(((mixed ^ mixed >> np.uint64(32)) * _ODD_MULTIPLIER).sum())
    return str(total % 2**64)


def attend(
    site: Site, study: Study, progress: Progress, notify: Notify
) -> tuple[Findings, SiteTable]:
    """Take part, or resume. Nothing is charged until every site has joined this very study."""
    keyring, route = site.keyring(study), site.route()
    with closing(Ledger(site.ledger)) as ledger:
        check_allowed(site, study, ledger)
        check_approved(study, ledger)
        progress("Encode")
        checked = checked_table(site, study, ledger)
        table = checked.table
        with reserved(site, study, ledger), closing(GrpcLink(route, study, notify)) as link:
            link.join()
            try:
                link.wait_for_everyone(lambda: check_approved(study, ledger))
                audited = on_record(link, study, checked, ledger)
                part = study, keyring, table, ledger, site.policy, audited, progress
                if not study.is_vertical:
                    return take_part(*part), table
                findings, member = take_part_vertically(*part)
            except Halted:
                raise
            except Exception as error:
                link.leave(_reason(error))
                raise
    # This reads exact rows, so nobody else may be able to tell whether it fails.
    return findings, member.completed_table(findings)


def on_record(link: Link, study: Study, checked: CheckedTable, ledger: Ledger) -> Link:
    """Note which table answers this study, and from now on all that leaves by the link."""
    if not ledger.fix(study.hash, "table", checked.digest):
        raise checked.changed()
    return _Audited(link, ledger, study.hash)


def _reason(error: Exception) -> pb.Reason.ValueType:
    if isinstance(error, Refused):
        return pb.REASON_REFUSED
    return pb.REASON_BAD_MESSAGE if isinstance(error, ProtocolError) else pb.REASON_FAULT


@dataclass(frozen=True)
class _Audited:
    """A link that puts each envelope on record before it leaves."""

    link: Link
    ledger: Ledger
    study: str

    def send(self, envelope: Envelope) -> None:
        if self.ledger.verdict(self.study) is False:
            raise Refused("this site's approval of the study has been withdrawn")
        digest = hashlib.sha256(envelope.body).hexdigest()
        size = len(envelope.body)
        self.ledger.record_sending(self.study, envelope.recipient, envelope.step, size, digest)
        self.link.send(envelope)

    def receive(self) -> Envelope:
        return self.link.receive()
