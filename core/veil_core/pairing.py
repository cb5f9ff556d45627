"""Which cluster of one clustering answers to which of another."""

import numpy as np

from veil_core.arrays import Floats, Ints


def best_pairs(gains: Floats) -> Ints:
    """For each row a column of its own, with the greatest total gain."""
    favourites = gains.argmax(axis=1)
    if len(set(favourites)) == len(gains):
        return np.asarray(favourites)
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    return np.asarray(linear_sum_assignment(gains, maximize=True)[1])
