"""What tables tend to be like within their bounds, before anything is known of this one.

Lengths are in units of a coordinate's upper bound. The figures matter only where noise is strong.
"""

import math

import numpy as np

from veil_core.arrays import Floats
from veil_core.encoding import STANDARD_DEVIATION, Encoding
from veil_party.estimation.estimates import Belief

# The variance of a column's mean: its own, and that of a shift that numeric columns share, as
# when all are amounts with a long upper tail.
OWN_MEAN_VARIANCE, SHARED_MEAN_VARIANCE = 0.065, 0.05
# A value's typical distance from the middle of its range, and from its column's mean.
NUMBER_FROM_MIDDLE, CATEGORY_FROM_MIDDLE = 0.45, 0.9
NUMBER_FROM_MEAN, CATEGORY_FROM_MEAN = 0.33, 0.75
LOG_DISTANCE_VARIANCE, LOG_SPREAD_VARIANCE = 0.12, 0.19
CORRELATION = 0.12  # numeric columns more often rise together than not
LEAST_ROOM = 0.03


def mean_prior(encoding: Encoding) -> tuple[Floats, Floats, float]:
    """The expected mean, the variance of each coordinate, and that of the shared shift."""
    low, high = encoding.box
    expected = np.where(low < 0, 0, high / _siblings(encoding))
    return expected, OWN_MEAN_VARIANCE * high**2 / _siblings(encoding), SHARED_MEAN_VARIANCE


def first_distance(encoding: Encoding) -> Belief:
    """The log of a row's distance from the expected mean."""
    lengths = _lengths(encoding, NUMBER_FROM_MIDDLE, CATEGORY_FROM_MIDDLE)
    return Belief(math.log(np.linalg.norm(lengths)), LOG_DISTANCE_VARIANCE)


def typical_spread(encoding: Encoding, scales: Floats) -> Belief:
    """The log of a scaled row's distance from the true mean."""
    return Belief(math.log(np.linalg.norm(_deviations(encoding, scales))), LOG_SPREAD_VARIANCE)


def variance_shares(encoding: Encoding, scales: Floats, mean: Floats, error: float) -> Floats:
    """Each coordinate's share of the variance. One whose mean is near a bound can have little."""
    low, high = encoding.box
    half = (high - low) / 2
    room = (high - mean) * (mean - low) / half**2 + LEAST_ROOM + error / math.sqrt(len(mean))
    variances = _deviations(encoding, scales) ** 2 * np.where(scales == 1, np.sqrt(room), 1)
    return np.asarray(variances / variances.sum())


def _deviations(encoding: Encoding, scales: Floats) -> Floats:
    plain = _lengths(encoding, NUMBER_FROM_MEAN, CATEGORY_FROM_MEAN)
    return np.where(scales == 1, plain, STANDARD_DEVIATION * encoding.weights)


def _lengths(encoding: Encoding, number: float, category: float) -> Floats:
    lengths = encoding.box[1] * np.where(encoding.numeric, number, category)
    return np.asarray(lengths / np.sqrt(_siblings(encoding)))


def _siblings(encoding: Encoding) -> Floats:
    """For each coordinate, how many its column has."""
    return np.bincount(encoding.owners)[encoding.owners].astype(np.float64)
