"""Step 2, second half: the principal axes, and the swarm's choice among columns and components."""

import math
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Selection
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.estimation.covariance import correlated, denoised
from veil_party.estimation.estimates import Belief, left_by_clipping
from veil_party.estimation.priors import CORRELATION, variance_shares
from veil_party.gate.grid import DIAGONAL_WEIGHT, scatter_weights
from veil_party.gate.queries import Deviations, Frame, Scatter
from veil_party.messages import Basis
from veil_party.steps.survey import Survey, generosity
from veil_party.swarm.figures import Figures
from veil_party.swarm.selection import select

PUBLIC_BASIS_SHARE = 0.03
# The scatter's share if the rows were just √width times the noise. It falls as the signal's root.
SCATTER_SHARE = 0.5
LEAST_SCATTER_SHARE, MOST_SCATTER_PART = 0.01, 0.43
LEAST_SCATTER_SIGNAL = 2.9  # below it, the noise's own top eigenvalue would hide the data's
SCATTER_RADIUS, WIDEST_SCATTER_RADIUS = 0.4, 8.0  # in spreads
TRACE_DOUBT = 0.1
UNEVENING = 0.45
SMALLEST_VARIANCE = 1e-6  # of the total; keeps every direction open to evidence


@dataclass(frozen=True)
class Space:
    """Orthonormal axes of the kept columns. The first `sent` of them are the basis."""

    mean: Floats
    scales: Floats
    axes: Floats
    variances: Floats
    sent: int
    selection: Selection
    mean_doubt: float = 0.0  # the variance of the mean's error along an axis

    @property
    def frame(self) -> Frame:
        return Frame(origin=self.mean, matrix=self.scales[:, None] * self.axes)

    @property
    def basis(self) -> Basis:
        matrix = self.scales[:, None] * self.axes[:, : self.sent]
        return Basis(origin=self.mean, matrix=matrix, variances=self.variances[: self.sent])

    def padded(self, points: Floats) -> Floats:
        """Points of the basis on all the axes."""
        return np.pad(points, ((0, 0), (0, len(self.variances) - points.shape[1])))

    def encoded(self, points: Floats) -> Floats:
        return np.asarray(self.mean + self.padded(points) @ self.axes.T / self.scales)


def choose_space(study: Study, budget: Budget, survey: Survey, rng: np.random.Generator) -> Space:
    if study.basis.matrix:
        axes, variances = _public_axes(np.array(study.basis.matrix).T, budget, survey)
        offered = len(study.basis.matrix)
    else:
        axes, variances = _private_axes(study, budget, survey)
        offered = len(variances)
    figures = Figures(
        axes[:, :offered], variances[:offered], survey.rows, budget.noise(budget.left)
    )
    selection = select(study, figures, rng)

    order = [*selection.components, *(i for i in range(len(axes)) if i not in selection.components)]
    axes, variances = axes[:, order], variances[order]
    kept = np.array([name in selection.columns for name in study.features])[study.encoding.owners]
    if not kept.all():
        on_kept, variances = _principal((axes[kept] * variances) @ axes[kept].T)
        axes = np.zeros((len(kept), len(variances)))
        axes[kept] = on_kept
    variances = np.maximum(variances, SMALLEST_VARIANCE * variances.sum())
    sent = min(len(selection.components), len(variances))
    doubt = survey.mean_error**2 / len(survey.mean)
    return Space(survey.mean, survey.scales, axes, variances, sent, selection, doubt)


def _private_axes(study: Study, budget: Budget, survey: Survey) -> tuple[Floats, Floats]:
    encoding, width, total = study.encoding, len(survey.mean), survey.spread**2
    expected = variance_shares(encoding, survey.scales, survey.mean, survey.mean_error)
    wanted = SCATTER_SHARE * math.sqrt(width * budget.noise(1) / survey.rows)
    share = min(max(wanted, LEAST_SCATTER_SHARE), MOST_SCATTER_PART * budget.left)
    if study.privacy.masking == "rows":
        share = budget.left  # nothing else is paid for in ρ
    signal = survey.rows / budget.noise(share) / math.sqrt(width)
    if width == 1 or signal < LEAST_SCATTER_SIGNAL:
        return _principal(correlated(total * expected, encoding.numeric, CORRELATION))

    radius = survey.spread * min(SCATTER_RADIUS * generosity(signal / 2), WIDEST_SCATTER_RADIUS)
    frame = Frame(origin=survey.mean, matrix=np.diag(survey.scales))
    answer = budget.ask("basis", Scatter(frame=frame, radius=radius), share)
    scatter = np.zeros((width, width))
    scatter[np.triu_indices(width)] = answer.sums[0] * DIAGONAL_WEIGHT / scatter_weights(width)
    scatter += np.triu(scatter, 1).T

    foreseen = survey.rows * float(left_by_clipping(radius, survey.spread) / radius) ** 2 * total
    belief = Belief(foreseen, (TRACE_DOUBT * foreseen) ** 2)
    trace = max(belief.given(np.trace(scatter), width * answer.noise**2).mean, foreseen / 10)
    axes, shares = denoised(scatter / trace, answer.noise / trace, expected, encoding.numeric)
    # Clipping takes most from the strongest axes, and so evens the variances out.
    clipped = 1 / (1 + (radius / survey.spread) ** 4)
    shares = np.maximum(shares, 0) ** (1 + UNEVENING * clipped)
    return _principal((axes * shares) @ axes.T * total * trace / foreseen / shares.sum())


def _public_axes(matrix: Floats, budget: Budget, survey: Survey) -> tuple[Floats, Floats]:
    """The study's matrix, made orthonormal and completed, with the variance along each axis."""
    axes = np.linalg.qr(matrix, mode="complete").Q
    frame = Frame(origin=survey.mean, matrix=survey.scales[:, None] * axes)
    answer = budget.ask("basis", Deviations(frame=frame, radius=survey.spread), PUBLIC_BASIS_SHARE)
    variances = np.maximum(answer.sums[0], answer.noise) ** 2
    return axes, variances * survey.spread**2 / variances.sum()


def _principal(covariance: Floats) -> tuple[Floats, Floats]:
    """Axes and variances, strongest first, each axis with its largest entry positive."""
    variances, axes = np.linalg.eigh(covariance)
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))]
    return (axes * np.sign(largest))[:, ::-1], variances[::-1]
