"""How well two labellings of the same rows agree."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veil_core.arrays import Floats, Ints
from veil_core.errors import InputError


@dataclass(frozen=True)
class Agreement:
    rand: float
    adjusted_rand: float


def agreement(a: ArrayLike, b: ArrayLike) -> Agreement:
    return agreement_of_table(contingency(a, b))


def contingency(a: ArrayLike, b: ArrayLike) -> Ints:
    """Rows counted by their label in `a` (down) and `b` (across): those that occur, sorted."""
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 1 or a.shape != b.shape:
        raise InputError(
            f"Labellings of shapes {a.shape} and {b.shape} cannot be compared. "
            "Give each one label for every row."
        )
    (down, height), (across, width) = _numbered(a), _numbered(b)
    return np.bincount(down * width + across, minlength=height * width).reshape(height, width)


def agreement_of_table(table: Floats | Ints) -> Agreement:
    """The Rand indices of a contingency table, whose counts may be noisy but not negative."""
    counts = np.asarray(table, np.float64)
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise InputError("A contingency table needs finite counts of 0 or more.")
    total, both = _pairs(counts.sum(keepdims=True)), _pairs(counts)
    first, second = _pairs(counts.sum(axis=1)), _pairs(counts.sum(axis=0))
    disputed = first + second - 2 * both
    if disputed <= 0:
        return Agreement(1.0, 1.0)
    by_chance = first + second - 2 * first * second / total
    return Agreement(float(1 - disputed / total), float(1 - disputed / by_chance))


def _pairs(counts: Floats) -> Fraction:
    """Pairs of rows within the counts. A fraction of one row makes no pair."""
    return Fraction(float(np.sum(counts * np.maximum(counts - 1, 0)))) / 2


def _numbered(labels: NDArray[Any]) -> tuple[Ints, int]:
    """Each label's rank among the distinct labels, and how many of those there are."""
    distinct = np.unique(labels)
    return np.searchsorted(distinct, labels), len(distinct)
