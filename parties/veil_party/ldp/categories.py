"""Python values to category numbers, strictly. No message ever shows a value."""

from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veil_core.arrays import Ints
from veil_core.errors import InputError

Category = bool | int | float | str


class Categories:
    """`1` is not `True`, and `"1"` is not `1`; NumPy's scalars count as Python's."""

    def __init__(self, categories: Iterable[Category]) -> None:
        if isinstance(categories, str | bytes | Set) or not isinstance(categories, Iterable):
            raise InputError('list the categories in a fixed order, such as ["A", "B", "O"]')
        listed = list(categories)
        self._kinds = {_kind(type(category)) for category in listed}
        if None in self._kinds or {"boolean", "number"} <= self._kinds or pd.isna(listed).any():
            raise InputError("categories are text and numbers, or text and booleans")
        self._numbers = {category: number for number, category in enumerate(listed)}
        if len(self._numbers) < len(listed):
            raise InputError("a category is listed twice")
        self.index = pd.Index(listed, name="category")

    def numbers(self, values: Iterable[Any]) -> Ints:
        cells = _column(values)
        for found in set(map(type, cells)) if cells.dtype == object else {cells.dtype.type}:
            if len(cells) and _kind(found) not in self._kinds:
                first = next(place for place, cell in enumerate(cells) if type(cell) is found)
                raise InputError(
                    f"the value at position {first} has the type {found.__name__}, which no "
                    "category has; convert it, and give missing values a category of their own"
                )
        which, distinct = pd.factorize(cells, use_na_sentinel=False)
        known = np.array([self._numbers.get(value, -1) for value in distinct.tolist()], np.int64)
        if (known < 0).any():
            first = int((known[which] < 0).argmax())
            raise InputError(
                f"the value at position {first} is not one of the categories; correct it, and "
                "give missing values a category of their own"
            )
        return known[which]

    def values(self, numbers: Ints) -> NDArray[Any]:
        """Always the listed objects: a caller's own would show which reports are the truth."""
        return self.index.to_numpy()[numbers]


def _column(values: Iterable[Any]) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()  # masked cells become None, and are refused
    if isinstance(values, np.ndarray | pd.Series | pd.Index | pd.DataFrame):
        if values.ndim == 1:
            cells = np.asarray(values)
            return cells if cells.dtype.kind in "biufO" else cells.astype(object)
    elif isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping):
        return np.fromiter(values, object)
    raise InputError("give one value for each person, as a list, a 1-D array or a series")


def _kind(found: type) -> str | None:
    if issubclass(found, bool | np.bool_):
        return "boolean"
    return "text" if issubclass(found, str) else "number" if issubclass(found, Real) else None
