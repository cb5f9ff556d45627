"""The owner's side. Masking stops the pipeline at step 5; unmasking resumes it from the ledger."""

from collections import deque
from contextlib import closing, suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import InputError, ProtocolError, Refused
from veil_core.findings import Findings
from veil_core.job_messages import CLUSTER, FINISH, Done, Points
from veil_core.sealing import pin
from veil_core.study import Study
from veil_core.tls.kit import read_sealing_key
from veil_core.tls.pem import write_key
from veil_core.wire import Message, parse
from veil_party.lead import Progress
from veil_party.protocol import take_part
from veil_party.site.attend import check_allowed, checked_table, on_record
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import Site
from veil_party.tables import SiteTable
from veilcluster.centralised.files import Analysis, Header, MaskedTable


def mask(site: Site, study: Study, progress: Progress) -> MaskedTable:
    """Run again, it gives the same table and charges nothing more."""
    if not _key_file(site).exists():
        write_key(_key_file(site), X25519PrivateKey.generate())
    study = alone(site, study)
    link = _Post(study, None)
    with closing(Ledger(site.ledger)) as ledger, suppress(_AwaitingAnalyst):
        _run(site, study, ledger, link, progress)
    return link.masked


def unmask(
    site: Site, study: Study, analysis: Analysis, progress: Progress
) -> tuple[Findings, SiteTable]:
    """`study` comes from `alone`. Refinement spends the part of ε that masking kept for it."""
    with closing(Ledger(site.ledger)) as ledger:
        if not ledger.is_charged(study.hash):
            raise InputError(
                f"{site.ledger}: has no record of masking for this study; use the study, site "
                "file, key and ledger that `veilcluster mask` used, all unchanged"
            )
        link = _Post(study, analysis)
        try:
            return _run(site, study, ledger, link, progress)
        except ProtocolError as error:
            raise InputError(f"{error}; have the analyst cluster the file again") from None
        except Refused:
            if not link.answered:
                raise
            raise Refused(
                "this study was finished with other clusters, and refining is paid for once; give "
                "those, or raise the study's `run` and mask again"
            ) from None


def alone(site: Site, study: Study) -> Study:
    """The study with the owner as its only party."""
    if study.is_vertical or set(study.roster) - {site.name}:
        raise InputError(
            f"study {study.name} needs other parties than `{site.name}`; run it with "
            "`veilcluster party`, or remove its [[parties]] and `partition`"
        )
    if not _key_file(site).exists():
        raise InputError(f"{_key_file(site)}: missing; restore the key that `mask` wrote there")
    key = pin(read_sealing_key(site.keys, site.name))
    return study.changed(parties=[{"name": site.name, "key": key}])


def _key_file(site: Site) -> Path:
    """The secret shift follows from this key and the study."""
    return site.keys / f"{site.name}.seal"


def _run(
    site: Site, study: Study, ledger: Ledger, post: "_Post", progress: Progress
) -> tuple[Findings, SiteTable]:
    check_allowed(site, study, ledger)
    progress("Encode")
    checked = checked_table(site, study, ledger)
    link, table = on_record(post, study, checked, ledger), checked.table
    return take_part(study, site.keyring(study), table, ledger, site.policy, link, progress), table


class _AwaitingAnalyst(Exception):
    """The points are all there, and only the analyst can take the study further."""


class _Post:
    """Stands where the coordinator would: it keeps the points, and answers with the analysis."""

    def __init__(self, study: Study, analysis: Analysis | None) -> None:
        self._parts: list[Points] = []
        self._analysis = analysis
        self._replies: deque[Envelope] = deque()
        self.answered = False
        header = Header(
            study=study.name, seed=study.seed, clustering=study.clustering, privacy=study.privacy
        )
        self.masked = MaskedTable(header, self._parts)

    def send(self, envelope: Envelope) -> None:
        if envelope.step in (CLUSTER, FINISH):
            reply = self._clusters() if envelope.step == CLUSTER else Done()
            self._replies.append(
                Envelope(COORDINATOR, envelope.sender, envelope.step, reply.to_bytes())
            )
        else:
            self._parts.append(parse(Points, envelope.body))

    def receive(self) -> Envelope:
        return self._replies.popleft()

    def _clusters(self) -> Message:
        if self._analysis is None:
            raise _AwaitingAnalyst
        if self._analysis.masked_table != self.masked.fingerprint:
            raise InputError(
                "these clusters are of another masked table; have the analyst cluster the file "
                "that `veilcluster mask` writes for this study"
            )
        self.answered = True
        return self._analysis.clusters
