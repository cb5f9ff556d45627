"""Between Arrow and NumPy. Arrow's own conversions import pandas, a quarter of a second a party."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veil_core.arrays import Bools, Floats, Ints

Cells: TypeAlias = pa.Array
Texts = NDArray[Any]


def to_floats(cells: Cells) -> Floats:
    """Numbers, with NaN for null. The result may be a read-only view."""
    numbers = _view(cells.cast(pa.float64(), safe=False), np.float64)
    return np.where(to_flags(cells.is_null()), np.nan, numbers) if cells.null_count else numbers


def to_flags(cells: Cells) -> Bools:
    """Booleans, with False for null."""
    flags = _view(cells.cast(pa.uint8()), np.bool_)
    return flags & to_flags(cells.is_valid()) if cells.null_count else flags


def distinct_texts(cells: Cells) -> tuple[list[str], Ints]:
    """The distinct cells as text, null as empty, and each cell's place among them."""
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return to_texts(encoded.dictionary), _view(encoded.indices, np.int32)


def places(cells: Cells) -> Ints:
    """A number for each cell, the same for equal ones."""
    return _view(pc.dictionary_encode(cells, null_encoding="encode").indices, np.int32)


def as_text(cells: Cells) -> Cells:
    """Like `to_texts`, without leaving Arrow where that is possible."""
    is_plain = not cells.null_count and not pa.types.is_floating(cells.type)
    return cells.cast(pa.string()) if is_plain else from_texts(to_texts(cells))


def to_texts(cells: Cells) -> list[str]:
    if pa.types.is_floating(cells.type):
        # By way of text, a float32's 0.1 stays 0.1.
        return [cell_text(float(text or "nan")) for text in cells.cast(pa.string()).to_pylist()]
    return [text or "" for text in cells.cast(pa.string()).to_pylist()]


def cell_text(value: object) -> str:
    """A typed cell as text that reads back as the same value whatever the decimal mark."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = "" if np.isnan(value) else str(value).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text


def from_texts(texts: Sequence[str]) -> Cells:
    joined = "".join(texts)
    sizes = map(len, texts if joined.isascii() else map(str.encode, texts))
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(sizes, np.int64, len(texts)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode())]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())


def from_numbers(numbers: NDArray[Any]) -> Cells:
    numbers = np.ascontiguousarray(numbers, np.uint8 if numbers.dtype == bool else None)
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def starting_with(cells: Cells, initials: bytes) -> Ints:
    """The indices of the text cells that start with one of these, and maybe of some empty ones."""
    if not (data := cells.buffers()[2]):
        return np.empty(0, np.int64)
    is_wanted = np.zeros(256, bool)
    is_wanted[list(initials)] = True
    first = np.frombuffer(data, np.uint8).take(_view(cells, np.int32), mode="clip")
    return np.flatnonzero(is_wanted.take(first))


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def _view(cells: Cells, dtype: type[np.generic]) -> NDArray[Any]:
    if not len(cells):
        return np.empty(0, dtype)
    return np.frombuffer(cells.buffers()[1], dtype, cells.offset + len(cells))[cells.offset :]
