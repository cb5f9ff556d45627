"""What tables tend to be like within their bounds, before anything is known of this one.

Lengths are in units of a coordinate's upper bound. The figures matter only where noise is strong.
"""

import math

import numpy as np

from veil_core.arrays import Floats
from veil_core.encoding import STANDARD_DEVIATION, Encoding
from veil_party.estimation.distances import Spread
from veil_party.estimation.estimates import Belief

# The variance of a column's mean: its own, and that of a shift that numeric columns share, as
# when all are amounts with a long upper tail.
OWN_MEAN_VARIANCE, SHARED_MEAN_VARIANCE = 0.065, 0.05
# A value's typical distance from its column's mean, within tight bounds.
NUMBER_FROM_MEAN, CATEGORY_FROM_MEAN = 0.33, 0.75
# Bounds are tight, generous or wild: by what factor, and the variance of the log of the spread.
SLACKS, SLACK_ODDS = ((1, 0.19), (3, 0.3), (30, 3.0)), np.array([0.7, 0.25, 0.05])
CORRELATION = 0.12  # numeric columns more often rise together than not
LEAST_ROOM = 0.03


def mean_prior(encoding: Encoding) -> tuple[Floats, Floats, float]:
    """The expected mean, the variance of each coordinate, and that of the shared shift."""
    low, high = encoding.box
    expected = np.where(low < 0, 0, high / _siblings(encoding))
    return expected, OWN_MEAN_VARIANCE * high**2 / _siblings(encoding), SHARED_MEAN_VARIANCE


def spread_prior(encoding: Encoding) -> Spread:
    lengths, beliefs = _deviations(encoding, np.ones(encoding.width)), []
    for slack, doubt in SLACKS:
        spread = np.linalg.norm(np.where(encoding.numeric, lengths / slack, lengths))
        beliefs.append(Belief(math.log(spread), doubt))
    return Spread.one_of(beliefs, SLACK_ODDS)


def variance_shares(encoding: Encoding, scales: Floats, mean: Floats, error: float) -> Floats:
    """Each coordinate's share of the variance. One whose mean is near a bound can have little."""
    low, high = encoding.box
    half = (high - low) / 2
    room = (high - mean) * (mean - low) / half**2 + LEAST_ROOM + error / math.sqrt(len(mean))
    variances = _deviations(encoding, scales) ** 2 * np.where(scales == 1, np.sqrt(room), 1)
    return np.asarray(variances / variances.sum())


def _deviations(encoding: Encoding, scales: Floats) -> Floats:
    usual = np.where(encoding.numeric, NUMBER_FROM_MEAN, CATEGORY_FROM_MEAN)
    plain = encoding.box[1] * usual / np.sqrt(_siblings(encoding))
    return np.where(scales == 1, plain, STANDARD_DEVIATION * encoding.weights)


def _siblings(encoding: Encoding) -> Floats:
    """For each coordinate, how many its column has."""
    return np.bincount(encoding.owners)[encoding.owners].astype(np.float64)
