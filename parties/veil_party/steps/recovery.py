"""Without noise: how much of the table the projected rows give away."""

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Recovery
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.gate.grid import scatter_weights
from veil_party.gate.queries import Frame, Scatter
from veil_party.steps.basis import Space
from veil_party.steps.survey import Survey

SHARE = 1e-3  # without noise, any share buys an exact answer
RADIUS_IN_SPREADS = 12  # clips next to no row, and keeps the scatter's grid fine


def exact_scatter(study: Study, budget: Budget, survey: Survey) -> Floats | None:
    """The pooled covariance, up to a factor. A study with noise does not ask for it."""
    if study.privacy.noise:
        return None
    width = len(survey.mean)
    radius = min(RADIUS_IN_SPREADS * survey.spread, 2 * study.encoding.reach * survey.scales.max())
    frame = Frame(origin=survey.mean, matrix=np.diag(survey.scales))
    answer = budget.ask("basis", Scatter(frame=frame, radius=radius), SHARE)
    triangle = np.zeros((width, width))
    triangle[np.triu_indices(width)] = answer.sums[0] / scatter_weights(width)
    return triangle + np.triu(triangle, 1).T


def recovery(study: Study, space: Space, scatter: Floats | None) -> Recovery | None:
    if scatter is None or not scatter.any():
        return None
    axes, owners = space.axes[:, : space.sent], study.encoding.owners
    # Whoever knows a few original rows can regress every column on the components.
    crossed = scatter @ axes
    explained = np.bincount(owners, (crossed @ np.linalg.pinv(axes.T @ crossed) * crossed).sum(1))
    totals = np.bincount(owners, scatter.diagonal())
    by_column = np.divide(explained, totals, out=np.ones(len(totals)), where=totals > 0)
    return Recovery(
        with_matrix=float(np.vdot(axes, crossed) / totals.sum()),
        with_known_rows=float(explained.sum() / totals.sum()),
        by_column=dict(zip(study.features, np.clip(by_column, 0, 1).tolist(), strict=True)),
    )
