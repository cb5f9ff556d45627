"""The gate of a vertical study, whose rows stand in an order that all parties agreed on.

Who is in the table, and where, is known. What is protected is replacing one person's values.
"""

import math

import numpy as np

from veil_core.arrays import Ints
from veil_core.errors import ProtocolError
from veil_core.kernel import nearest
from veil_core.study import Study
from veil_core.wire import IntVector, Matrix, Message
from veil_party.gate import grid, noise
from veil_party.gate.accounting import cost_of
from veil_party.gate.gate import WHOLE, Gate, fingerprint_of, sum_scale
from veil_party.gate.queries import Frame


class Nearest(Message):
    """Each row's nearest centre."""

    frame: Frame
    centres: Matrix


class CrossCounts(Message):
    """How many rows have each nearest centre and each report from another party."""

    own: Nearest
    reports: IntVector


def cross_scale(study: Study, share: int) -> float:
    """A replaced person leaves one count and joins another: √2, where other sums allow for 2."""
    return sum_scale(study, math.ceil(grid.GRID / math.sqrt(2)), share, 1)


class AlignedGate(Gate):
    def reports(self, step: str, query: Nearest) -> Ints:
        """Each person's nearest centre by randomised response. It takes all the site's pure ε."""

        def release() -> bytes:
            epsilon = cost_of(self._study).pure_epsilon
            told = noise.randomised_response(self._nearest(query), len(query.centres), epsilon)
            return told.astype("<u2").tobytes()

        fingerprint = fingerprint_of(step, query, WHOLE, pooled=False)
        return np.frombuffer(self._answer_once(step, fingerprint, "epsilon", WHOLE, release), "<u2")

    def cross_counts(self, step: str, query: CrossCounts, share: int) -> Ints:
        """Noisy counts on the grid, with a row for each own centre and a column for each report."""
        options, reports = len(query.own.centres), query.reports
        if len(reports) != len(self._rows.features) or ((reports < 0) | (reports >= options)).any():
            raise ProtocolError("another party's reports do not fit the people in common")

        def release() -> bytes:
            counts = np.bincount(self._nearest(query.own) * options + reports, minlength=options**2)
            noisy = noise.add_gaussian(counts * grid.GRID, cross_scale(self._study, share))
            return noisy.astype("<i8").tobytes()

        fingerprint = fingerprint_of(step, query, share, pooled=False)
        body = self._answer_once(step, fingerprint, "rho", share, release)
        return np.frombuffer(body, "<i8").reshape(options, options)

    def _nearest(self, query: Nearest) -> Ints:
        points = (query.frame.view(batch.features) for _, batch in self._batches())
        return np.concatenate([nearest(part, query.centres) for part in points])
