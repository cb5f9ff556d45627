"""The gate: it clips, sums, charges and adds noise, and trusts nothing that it is asked."""

import hashlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Literal

import numpy as np

from veil_core.arrays import Bools, Floats, Ints
from veil_core.errors import InputError, ProtocolError, Refused
from veil_core.sealing import Keyring
from veil_core.study import Study
from veil_core.wire import Message
from veil_party.gate import grid, noise
from veil_party.gate.accounting import cost_of
from veil_party.gate.queries import Batch, EncodedRows, Frame, Rows, Scatter, SumQuery
from veil_party.gate.secure_sum import add_masks, check_ring
from veil_party.site.ledger import Ledger, StoredAnswer
from veil_party.site.policy import Policy

WHOLE = 1_000_000  # shares are millionths of the study's budget, so that they add up exactly
MOST_SUMS = 2**22
BATCH_ROWS = 16_384


def bound(query: SumQuery) -> int:
    """The greatest length of the integers that one row adds."""
    return grid.SCATTER_BOUND if isinstance(query, Scatter) else grid.GRID


def sensitivity(study: Study, row_bound: int) -> int:
    """Replacing a person takes one row out and puts another in."""
    return 2 * row_bound if study.neighbours == "replace" else row_bound


def sum_scale(study: Study, row_bound: int, share: int, honest_parties: int) -> float:
    """The scale of the noise that one party adds to a sum."""
    if not study.privacy.noise:
        return 0.0
    rho = cost_of(study).rho * Fraction(share, WHOLE)
    return noise.gaussian_scale(sensitivity(study, row_bound), rho, honest_parties)


def row_scale(study: Study) -> float:
    """The scale of the noise on each number of a masked row, on the grid."""
    if not study.privacy.noise:
        return 0.0
    return noise.laplace_scale(sensitivity(study, grid.GRID), cost_of(study).pure_epsilon)


def clear_components(study: Study, frame: Frame) -> Bools:
    """The components that draw on public columns and on nothing else."""
    clear = study.clear_coordinates
    if frame.matrix is None:
        return clear
    return np.asarray(frame.matrix[clear].any(axis=0) & ~frame.matrix[~clear].any(axis=0))


def check_sums_fit(study: Study, parties: int) -> None:
    largest_scale = sum_scale(study, grid.SCATTER_BOUND, 1, 1)
    check_ring(parties, study.privacy.most_rows, grid.SCATTER_BOUND, largest_scale)


class Gate:
    """Opening one checks the site's policy and charges the study's whole cost."""

    def __init__(
        self, rows: EncodedRows, study: Study, keyring: Keyring, ledger: Ledger, policy: Policy
    ) -> None:
        policy.check(study)
        check_sums_fit(study, len(study.roster))
        if len(rows.features) > study.privacy.most_rows:
            raise InputError("the table has more rows than the study's privacy.most_rows")
        ledger.charge(study.hash, study.name, cost_of(study), policy.total_epsilon, policy.delta)
        self._rows = rows
        self._study = study
        self._keyring = keyring
        self._ledger = ledger

    def sums(self, step: str, query: SumQuery, share: int, *, pooled: bool) -> Ints:
        """Noisy sums by cell. A `pooled` answer is this party's term of a sum over all parties.

        With t honest parties such a term has 1/t of the noise, so it leaves only under masks.
        """
        study = self._study
        shape = query.shape(study)
        if shape[0] * shape[1] > MOST_SUMS:
            raise ProtocolError(f"the query asks for more than {MOST_SUMS:,} sums")
        honest_parties = study.privacy.honest_parties if pooled else 1
        fingerprint = fingerprint_of(step, query, share, pooled)

        def release() -> bytes:
            sums = self._exact_sums(query, shape)
            if study.privacy.noise:
                scale = sum_scale(study, bound(query), share, honest_parties)
                sums = noise.add_gaussian(sums, scale)
            if honest_parties > 1:
                sums = add_masks(sums, self._keyring, study.roster, fingerprint.encode())
            return sums.astype("<i8").tobytes()

        body = self._answer_once(step, fingerprint, "rho", share, release)
        return np.frombuffer(body, "<i8").reshape(shape)

    def rows(self, step: str, query: Rows) -> Floats:
        """Every row with its own noise, in random order. It takes all the study's pure ε.

        Components of public columns alone get no noise, and are computed without the others.
        """
        study = self._study
        if study.privacy.masking != "rows":
            raise Refused("rows were asked for, but the approved study does not release rows")
        width, clear = query.frame.width(study), clear_components(study, query.frame)

        def release() -> bytes:
            masked = np.empty((len(self._rows.features), width), "<f4")
            places = noise.permutation(len(masked))
            for start, batch in self._batches():
                vectors = query.frame.view(batch.features) / np.float32(query.radius)
                vectors[:, clear] = 0
                integers = grid.within_l1(vectors, grid.GRID)
                if study.privacy.noise:
                    integers = noise.add_laplace(integers, row_scale(study))
                points = integers * (query.radius / grid.GRID)
                if clear.any():
                    public = np.where(study.clear_coordinates, batch.features, np.float32("nan"))
                    points[:, clear] = query.frame.view(public)[:, clear]
                masked[places[start : start + BATCH_ROWS]] = points
            return masked.tobytes()

        fingerprint = fingerprint_of(step, query, WHOLE, pooled=False)
        body = self._answer_once(step, fingerprint, "epsilon", WHOLE, release)
        return np.frombuffer(body, "<f4").reshape(-1, width)

    def unprotected_rows(self) -> EncodedRows:
        """The table itself, for the lead's sample in a study that guarantees nothing."""
        if self._study.privacy.noise:
            raise Refused("exact rows were asked for, but the approved study adds noise")
        return self._rows

    def _answer_once(
        self,
        step: str,
        fingerprint: str,
        currency: Literal["rho", "epsilon"],
        share: int,
        release: Callable[[], bytes],
    ) -> bytes:
        """The stored answer, or a new one that is on record before anyone sees it."""
        study = self._study.hash
        with self._ledger.locked():
            answer = self._ledger.answer(study, step)
            if answer is None:
                if not 0 < share <= WHOLE - self._ledger.spent(study, currency):
                    raise Refused("a query asked for more than is left of the approved budget")
                answer = StoredAnswer(fingerprint, release())
                self._ledger.store(study, step, answer, currency, share)
        if answer.query != fingerprint:
            raise Refused("a step that was already answered was asked again with another query")
        return answer.body

    def _exact_sums(self, query: SumQuery, shape: tuple[int, int]) -> Ints:
        sums = np.zeros(shape, np.int64)
        for _, batch in self._batches():
            cells, vectors = query.contributions(batch, self._study)
            if isinstance(query, Scatter):
                sums += grid.weighted_scatter(grid.within_l2(vectors, grid.SCATTER_GRID))
            else:
                grid.add_to_cells(sums, cells, grid.within_l2(vectors, grid.GRID))
        return sums

    def _batches(self) -> Iterator[tuple[int, Batch]]:
        for start in range(0, len(self._rows.features), BATCH_ROWS):
            part = slice(start, start + BATCH_ROWS)
            features = np.ascontiguousarray(self._rows.features[part], np.float32)
            yield (
                start,
                Batch(features, np.ascontiguousarray(self._rows.outcomes[part], np.float32)),
            )


def fingerprint_of(step: str, query: Message, share: int, pooled: bool) -> str:
    return hashlib.sha256(repr((step, share, pooled)).encode() + query.to_bytes()).hexdigest()
