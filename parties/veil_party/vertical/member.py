"""What every party does in a vertical study. Its gate opens only after the ids have matched."""

import hashlib
import json
from dataclasses import replace

import numpy as np

from veil_core.arrays import Ints
from veil_core.envelopes import Envelope
from veil_core.errors import InputError, ProtocolError, Refused
from veil_core.findings import Findings
from veil_core.job_messages import Done
from veil_core.kernel import nearest
from veil_core.sealing import Keyring
from veil_core.study import Study
from veil_core.wire import Message, parse
from veil_party.gate.aligned import AlignedGate, CrossCounts
from veil_party.gate.queries import Batch
from veil_party.member import Respondent, Send
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy
from veil_party.tables import SiteTable
from veil_party.vertical import messages
from veil_party.vertical.centres import cross_parts, find_own_centres, nearest_query
from veil_party.vertical.intersection import POINT_BYTES, Blinder, ids_to_match
from veil_party.vertical.labels import guess_points
from veil_party.vertical.messages import Alignment, Blinded, OwnCentres, Reports, Tables, Verdict

PROBLEMS = {
    "no_overlap": "the parties have no id in common. Check that all use the same identifier, "
    "in the same letter case and with the same prefix",
    "spelling": "the parties write the same ids differently, such as 00123 and 123 or 123.0. "
    "Export them as text, in one format, at every party",
}


class VerticalMember(Respondent):
    def __init__(
        self,
        study: Study,
        keyring: Keyring,
        table: SiteTable,
        ledger: Ledger,
        policy: Policy,
        send: Send,
    ) -> None:
        super().__init__(study, keyring, send)
        self._own = study.at(keyring.name)
        policy.check(self._own)
        assert table.ids is not None  # a vertical study names its id column
        self._ids: list[str] = list(table.ids)
        self._plain_ids = ids_to_match(table)
        self._table, self._ledger, self._policy = table, ledger, policy
        self._problem: str | None = None
        self._rows: Ints = np.arange(0)  # the table's rows: as blinded, then as agreed
        self._script = iter(
            [
                (f"{messages.BLIND}/ids", self._blind_ids),
                (f"{messages.REBLIND}/ids", self._reblind_ids),
                (messages.ALIGN, self._align),
                (f"{messages.BLIND}/spelling", self._blind_spelling),
                (f"{messages.REBLIND}/spelling", self._reblind_spelling),
                (messages.VERDICT, self._hear_verdict),
                (messages.CENTRES, self._find_centres),
                (messages.CROSS, self._cross),
            ]
        )
        self._known: Ints | None = None

    def answer(self, step: str, request: bytes) -> Message:
        """Each step has one request, restarts or not, so a lead gets one round of guesses."""
        expected, answer = next(self._script, ("", None))
        if step != expected or answer is None:
            raise ProtocolError("the lead asked for a step out of order")
        if not self._ledger.fix(self.study.hash, step, hashlib.sha256(request).hexdigest()):
            raise Refused("a step that was already answered was asked again with another request")
        return answer(request)

    def handle(self, envelope: Envelope) -> None:
        super().handle(envelope)
        self.check_overlap()

    def check_overlap(self) -> None:
        if self._problem:
            raise InputError(
                f"{PROBLEMS[self._problem]}. No budget was spent; to try again, raise the "
                "study's `run`"
            )

    def completed_table(self, findings: Findings) -> SiteTable:
        """The people in common, in the file's order, with the others' columns guessed."""
        joining = findings.joining
        if joining is None or self._known is None or joining.options != len(self._centres.centres):
            raise ProtocolError("the lead's result was not joined from this party's centres")
        name, model, order = self.keyring.name, findings.model, np.argsort(self._rows)
        points = guess_points(findings, joining, self.study.roster.index(name), self._known)
        features = (model.fill + points @ findings.axes.T).astype(np.float32)
        features[:, self.study.coordinates_of(name)] = self._table.features[self._rows]
        rows, table = self._rows[order], self._table
        return replace(
            table,
            features=features[order],
            outcomes=table.outcomes[rows],
            ids=None if table.ids is None else table.ids[rows],
            row_numbers=table.row_numbers[rows],
        )

    def _blinder(self, secret: messages.Secret) -> Blinder:
        return Blinder(self.study, self.keyring, secret, self._ledger)

    def _blind_ids(self, _: bytes) -> Message:
        blinded, self._rows = self._blinder("ids").blind(self._plain_ids)
        return blinded

    def _reblind_ids(self, request: bytes) -> Message:
        return self._blinder("ids").reblind(parse(Blinded, request))

    def _align(self, request: bytes) -> Message:
        places = parse(Alignment, request).places
        # A person who stood there twice would be released twice.
        if len(np.intersect1d(places, np.arange(len(self._rows)))) < len(places):
            raise ProtocolError("the lead's order repeats a person, or names one who is not here")
        self._rows = self._rows[places]
        return Done()

    def _blind_spelling(self, _: bytes) -> Message:
        as_written = json.dumps([self._ids[row] for row in self._rows]).encode()
        return self._blinder("spelling").blind([hashlib.sha256(as_written).hexdigest()])[0]

    def _reblind_spelling(self, request: bytes) -> Message:
        theirs = parse(Blinded, request)
        # More points would be a second round of guesses, at the ids of a very short order.
        if len(theirs.points) > POINT_BYTES * (len(self.study.roster) - 1):
            raise ProtocolError("the lead sent more spellings than there are other parties")
        return self._blinder("spelling").reblind(theirs)

    def _hear_verdict(self, request: bytes) -> Message:
        self._problem = parse(Verdict, request).problem if len(self._rows) else "no_overlap"
        return Done()

    def _find_centres(self, _: bytes) -> Message:
        common = Batch(self._table.features[self._rows], self._table.outcomes[self._rows])
        self._gate = AlignedGate(common, self._own, self.keyring, self._ledger, self._policy)
        self._centres: OwnCentres = find_own_centres(
            self._own, self.keyring.name, self._gate, len(self._rows)
        )
        return self._centres

    def _cross(self, request: bytes) -> Message:
        name, reports = self.keyring.name, parse(Reports, request).by_party
        if set(reports) != set(self.study.roster) - {name}:
            raise ProtocolError("the lead did not pass on every other party's reports")
        own, share = (
            nearest_query(self._centres.mean, self._centres.centres),
            cross_parts(self.study),
        )
        tables = {
            other: self._gate.cross_counts(
                f"cross/{other}", CrossCounts(own=own, reports=told), share
            )
            for other, told in reports.items()
        }
        exact = nearest(own.frame.view(self._table.features[self._rows]), own.centres)  # stays here
        self._known = np.column_stack([reports.get(party, exact) for party in self.study.roster])
        return Tables(by_party=tables)
