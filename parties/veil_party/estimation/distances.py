"""How far rows lie from a point, and how much of that is their own spread.

A round of the survey shows the rows' distance from its origin, and how well their directions
agree. Rows that agree lie to one side; rows that disagree surround the origin. Both figures are
weighed on a grid of spreads, offsets and row counts.
"""

import math
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_party.estimation.estimates import Belief, left_by_clipping, log_density, normalised
from veil_party.gate.loops import LOG_RANGE

LOG_SPREADS = np.arange(-20, 3, 0.125)  # around the usual one
LOG_OFFSETS = np.arange(-6, 3, 0.125)[:, None]  # around the expected one
COUNTS, COUNT_DEVIATIONS = 7, 2.5
OFFSET_STRAY = 0.1  # the variance of the log of an offset, even with many coordinates
DISTANCE_MISFIT, AGREEMENT_MISFIT = 0.1, 0.15  # rows are no Gaussian, so both formulas err
ROUND_DOUBT = 0.02  # another round clamps other distances, and so sees another spread
LEAST_CHANCE = 1e-40


@dataclass(frozen=True)
class Spread:
    """Chances for the geometric mean of the rows' distances from their mean."""

    logs: Floats
    chances: Floats

    @classmethod
    def one_of(cls, beliefs: list[Belief], odds: Floats) -> "Spread":
        """A mixture of beliefs about the log. The first is the usual one."""
        logs = beliefs[0].mean + LOG_SPREADS
        chances = odds @ np.exp([log_density(logs - b.mean, b.variance) for b in beliefs])
        return cls(logs, chances / chances.sum() + LEAST_CHANCE)

    @property
    def belief(self) -> Belief:
        return _moments(np.exp(self.logs), self.chances)

    def changed(self, growth: float, doubt: float) -> "Spread":
        """After the log has grown by about `growth`, with the variance `doubt`."""
        chances = np.exp(log_density(self.logs[:, None] - self.logs, doubt)) @ self.chances
        return Spread(self.logs + growth, chances / chances.sum() + LEAST_CHANCE)


@dataclass(frozen=True)
class Sighting:
    """One round's noisy sums over all rows."""

    radius: float
    offsets: Floats  # clipped, and in radii
    noise: float
    guess: float
    logs: float  # of the distances over the guess, clamped
    logs_noise: float


def weigh(
    seen: Sighting, spread: Spread, count: Belief, square_offset: float
) -> tuple[Spread, Belief]:
    """The spread, and the log of the factor that turns the summed offsets into the mean's move.

    `square_offset` is the expected squared distance from the round's origin to the mean.
    """
    width, rows = len(seen.offsets), _counts(count)[:, None, None]
    offsets = math.sqrt(square_offset) * np.exp(LOG_OFFSETS)
    distances = np.hypot(offsets, np.exp(spread.logs))
    strays = (LOG_OFFSETS + 0.5 / width) ** 2 / (OFFSET_STRAY + 0.5 / width)
    fits = np.log(spread.chances) + log_density(rows - count.mean, count.variance)
    fits = fits - 2.5 * np.log1p(strays / 4)  # Student's t, with 4 degrees of freedom

    logs = rows * np.clip(np.log(distances / seen.guess), -LOG_RANGE, LOG_RANGE)
    fits += log_density(seen.logs - logs, seen.logs_noise**2 + (DISTANCE_MISFIT * rows) ** 2)

    # The length of the sum has a noncentral χ distribution, which is nearly Gaussian.
    per_move = seen.radius / rows / left_by_clipping(seen.radius, distances)
    signal = (offsets / per_move / seen.noise) ** 2
    surprise = np.linalg.norm(seen.offsets) / seen.noise - np.sqrt(signal + width - 0.5)
    variance = (signal + width / 2) / (signal + width) + AGREEMENT_MISFIT**2 * signal
    chances = normalised(fits + log_density(surprise, variance))

    after = Spread(spread.logs, chances.sum(axis=(0, 1))).changed(0, ROUND_DOUBT)
    return after, _moments(np.log(per_move), chances)


def _counts(count: Belief) -> Floats:
    deviation = math.sqrt(count.variance)
    least = max(count.mean - COUNT_DEVIATIONS * deviation, deviation / 3, 1)
    return np.linspace(least, max(count.mean, least) + COUNT_DEVIATIONS * deviation, COUNTS)


def _moments(values: Floats, chances: Floats) -> Belief:
    mean = float((values * chances).sum())
    return Belief(mean, float(((values - mean) ** 2 * chances).sum()))
