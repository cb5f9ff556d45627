"""Bayesian estimates from noisy sums. They see released figures only, so they cost no budget."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from veil_core.arrays import Floats

# A prior variance may itself be wrong, by one of these factors.
FACTORS = np.exp(np.linspace(-2.5, 2.5, 7))
FACTOR_ODDS = np.exp(-0.5 * np.log(FACTORS) ** 2)
FACTOR_FIRMNESS = 1.7
LEARNING_PASSES = 4


@dataclass(frozen=True)
class Belief:
    """A Gaussian belief about one number."""

    mean: float
    variance: float

    def given(self, seen: float, variance: float) -> "Belief":
        trust = self.variance / (self.variance + variance)
        return Belief(self.mean + trust * (seen - self.mean), trust * variance)


def log_density(errors: Floats, variance: Floats | float) -> Floats:
    """Of a Gaussian, up to a constant."""
    return np.asarray(-0.5 * (errors**2 / variance + np.log(variance)))


def normalised(log_chances: Floats) -> Floats:
    chances = np.exp(log_chances - log_chances.max())
    return np.asarray(chances / chances.sum())


def likely_counts(seen: ArrayLike, noise: float, expected: ArrayLike, firmness: float) -> Floats:
    """Positive counts, under a gamma prior with the mean `expected` and the shape `firmness`."""
    pull = firmness * noise**2
    half = (np.asarray(seen) - pull / np.asarray(expected)) / 2
    root = np.sqrt(half**2 + pull)
    # Both branches solve the same quadratic; each avoids the other's cancellation.
    return np.asarray(np.where(half > 0, half + root, pull / (root + np.abs(half))))


def posterior(log_likelihoods: Floats, odds: Floats, firmness: float) -> Floats:
    """For each item (a row), the probability of each option (a column).

    The items share a prior, which is learnt from them all. It starts at `odds`, which count as
    much as `firmness` items.
    """
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    start = prior = firmness * odds / odds.sum()
    for _ in range(LEARNING_PASSES):
        chances = likelihoods * prior
        chances /= chances.sum(axis=1, keepdims=True)
        prior = start + chances.sum(axis=0)
    return np.asarray(chances)


def trust_in(
    moves: Floats, noise_variances: Floats, priors: Floats, firm_priors: Floats | float = 0.0
) -> Floats:
    """How much of each coordinate of each noisy move (a row) to believe.

    Each move has its own factor on the prior, so one that stands out from the noise is believed
    even while the others are averaged away. `firm_priors` add to the prior, and take no factor.
    """
    signals = (
        priors[:, None] * FACTORS[:, None] + np.broadcast_to(firm_priors, priors.shape)[:, None]
    )
    totals = signals + noise_variances[:, None]
    fits = log_density(moves[:, None], totals).sum(axis=2)
    chances = posterior(fits, FACTOR_ODDS, FACTOR_FIRMNESS)
    return np.asarray((chances[:, :, None] * signals / totals).sum(axis=1))


def left_by_clipping(radius: ArrayLike, distance: ArrayLike) -> Floats:
    """The share of an offset's length that clipping leaves, for rows at about that distance."""
    return np.asarray((1 + (np.asarray(distance) / np.asarray(radius)) ** 3) ** (-1 / 3))


def effective_rank(variances: Floats) -> float:
    """The number of equally strong components that would behave like these."""
    return float(variances.sum() ** 2 / (variances**2).sum())


def rare_distance(rank: float, deviations: float) -> float:
    """How far out a Gaussian's rows get, over their median distance, at so many deviations.

    This is Wilson and Hilferty's form of the χ² distribution.
    """
    term = 2 / (9 * rank)
    return float((1 + deviations * term**0.5 / (1 - term)) ** 1.5)
