"""Local differential privacy for one column: randomise its values, and estimate their counts.

These classes keep no ledger. Every call of `randomize` spends ε again for each person in it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veil_core.arrays import Ints
from veil_core.errors import InputError
from veil_party.ldp.categories import Categories, Category
from veil_party.ldp.mechanisms import Mechanism, Response, Unary
from veil_party.ldp.reports import parse_bits

__all__ = ["RandomizedResponse", "UnaryEncoding"]


class _Randomizer:
    _kind: type[Mechanism]

    def __init__(self, categories: Iterable[Category], epsilon: float) -> None:
        self._categories = Categories(categories)
        self._mechanism = self._kind(len(self._categories.index), epsilon)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.categories}, epsilon={self.epsilon})"

    @property
    def categories(self) -> list[Category]:
        return self._categories.index.tolist()

    @property
    def epsilon(self) -> float:
        return float(self._mechanism.epsilon)

    def _estimates(self, named: Ints, reports: int) -> pd.DataFrame:
        counts, errors = self._mechanism.estimate(named, reports)
        return pd.DataFrame({"count": counts, "standard_error": errors}, self._categories.index)


class RandomizedResponse(_Randomizer):
    """Reports one category. The better choice for fewer than 3e^ε + 2 categories."""

    _kind = Response

    def randomize(self, values: Iterable[Category]) -> NDArray[Any]:
        """A category for each value. A value that is not a category raises InputError."""
        return self._categories.values(self._mechanism.randomize(self._categories.numbers(values)))

    def estimate(self, reports: Iterable[Category]) -> pd.DataFrame:
        """Each category's unbiased `count`, which can be negative, and its `standard_error`."""
        numbers = self._categories.numbers(reports)
        return self._estimates(np.bincount(numbers, minlength=self._mechanism.size), len(numbers))


class UnaryEncoding(_Randomizer):
    """Reports a bit for each category. Its error does not grow with their number."""

    _kind = Unary

    def randomize(self, values: Iterable[Category]) -> Ints:
        """A row of bits for each value. A value that is not a category raises InputError."""
        return self._mechanism.randomize(self._categories.numbers(values))

    def estimate(self, reports: Iterable[Iterable[int] | str]) -> pd.DataFrame:
        """As RandomizedResponse does. A report is a row of bits, or such a row as JSON text."""
        size = self._mechanism.size
        rows: Any = reports if isinstance(reports, np.ndarray | pd.DataFrame) else list(reports)
        if len(rows) == 0 or (not isinstance(rows, pd.DataFrame) and isinstance(rows[0], str)):
            bits, well_formed = parse_bits(list(map(str, rows)), size)
            valid = bool(well_formed.all())
        else:
            try:
                bits = np.asarray(rows)
            except ValueError:  # rows of unequal length
                bits = np.empty(0, int)
            valid = bits.shape[1:] == (size,) and bool(((bits == 0) | (bits == 1)).all())
        if not valid:
            raise InputError(f"each report must be {size} bits, as `randomize` returns them")
        return self._estimates(bits.sum(axis=0, dtype=np.int64), len(bits))
