"""The most that a noisy scatter matrix says about the covariance."""

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_party.estimation.estimates import Belief, log_density, posterior

# A column's variance is its prior one times one of these, with the heavy tails of Student's t.
LOG_FACTORS = np.linspace(-5, 4, 37)
FACTOR_ODDS = (1 + (LOG_FACTORS / 0.67) ** 2 / 3) ** -2
FACTOR_FIRMNESS = 8.0
FACTOR_STEP = 0.12  # half the grid's step, as a relative error
SHARED_CORRELATION = Belief(0.1, 0.15**2)
# A column's mean squared correlation with the others: nearly none, or a usual one.
SQUARE_CORRELATIONS, SQUARE_CORRELATION_ODDS = np.array([0.001, 0.05, 0.4]), np.array([1.0, 3, 16])
EDGE = 0.65  # of the noise's largest eigenvalue; those of the data's matrix begin to show below it
HIDDEN_TRUST = 0.25


def correlated(variances: Floats, loadings: Floats | Bools, correlation: float) -> Floats:
    """A covariance with one common factor. Columns that load fully have this correlation."""
    deviations = np.sqrt(variances) * loadings
    covariance = correlation * np.outer(deviations, deviations)
    np.fill_diagonal(covariance, variances)
    return covariance


def denoised(
    scatter: Floats, noise: float, expected: Floats, numeric: Bools
) -> tuple[Floats, Floats]:
    """Axes and variances. `noise` is that of the diagonal, and `expected` the prior for it."""
    variances = _column_variances(np.diag(scatter), noise, expected)
    ties = np.sqrt(_square_correlations(scatter, noise, variances))
    loadings = numeric * (ties / ties.max()) ** 2
    pattern = correlated(variances, loadings, 1) - np.diag(variances)
    correlation, weight = SHARED_CORRELATION, float((pattern**2).sum())
    if weight > 0:
        correlation = correlation.given((pattern * scatter).sum() / weight, noise**2 / weight)
    plain = correlated(variances, loadings, float(np.clip(correlation.mean, 0, 1)))

    # A column that hardly varies, or does so by itself, has mostly noise in its entries.
    signals = np.outer(ties * variances, ties * variances)
    trust = signals / (signals + noise**2 / 2)
    np.fill_diagonal(trust, 0)
    trust /= trust.max()
    edge = noise * np.sqrt(2 * np.average((trust**2).sum(axis=1), weights=variances))
    seen, axes = np.linalg.eigh(plain + trust * (scatter - plain))

    expected_along = (axes * (plain @ axes)).sum(axis=0)
    surprises = _shrunk_surprises(seen - expected_along, EDGE * edge)
    along, clear = expected_along + surprises, surprises > edge / 2
    hidden = along[~clear].sum()
    if hidden > 0:  # what the clear axes gained, the others must have lost
        along[~clear] *= np.clip((variances.sum() - along[clear].sum()) / hidden, 0.2, 1)
    return axes, np.maximum(along, 0.15 * np.minimum(expected_along, edge / 2))


def _column_variances(seen: Floats, noise: float, expected: Floats) -> Floats:
    options = np.outer(expected, np.exp(LOG_FACTORS))
    errors = noise**2 + (FACTOR_STEP * options) ** 2
    fits = log_density(seen[:, None] - options, errors)
    on_grid = (posterior(fits, FACTOR_ODDS, FACTOR_FIRMNESS) * options).sum(axis=1)
    # Where the noise is finer than the grid, the figure itself is better.
    return np.where(noise < FACTOR_STEP * seen, seen, on_grid)


def _square_correlations(scatter: Floats, noise: float, variances: Floats) -> Floats:
    products, others = np.outer(variances, variances), ~np.eye(len(variances), dtype=bool)
    errors = (each * products + noise**2 / 2 for each in SQUARE_CORRELATIONS)
    fits = [log_density(scatter, each).sum(axis=1, where=others) for each in errors]
    chances = posterior(np.column_stack(fits), SQUARE_CORRELATION_ODDS, FACTOR_FIRMNESS)
    return np.asarray(np.exp(chances @ np.log(SQUARE_CORRELATIONS)))


def _shrunk_surprises(surprises: Floats, edge: float) -> Floats:
    """Noise pushes eigenvalues apart. Beyond its edge that is undone; within it little is kept."""
    sizes = np.abs(surprises)
    beyond = np.sqrt(np.maximum(sizes**2 - edge**2, 0))
    real = min(1.0, (beyond**2).sum() / max((sizes**2).sum(), 1e-300) + 0.15)
    return np.asarray(np.sign(surprises) * np.maximum(beyond, HIDDEN_TRUST * real * sizes))
