"""Collecting batches of rows into one array, in memory or, if large, in a private file."""

import mmap
import tempfile
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from veil_core.errors import InputError

LARGEST_IN_MEMORY = 256 * 2**20


class RowStore:
    """The file has no name, so no other user can open it, and it goes however the process ends."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self._parts: list[NDArray[Any]] = [np.empty((0, width), dtype)]
        self._bytes = 0
        self._file: IO[bytes] | None = None

    def append(self, rows: NDArray[Any]) -> None:
        self._parts.append(rows)
        self._bytes += rows.nbytes
        if self._bytes > LARGEST_IN_MEMORY:
            self._spill()

    def finish(self) -> NDArray[Any]:
        empty = self._parts[0]
        if self._file is None:
            rows = np.empty((sum(map(len, self._parts)), empty.shape[1]), empty.dtype)
            return np.concatenate(self._parts, out=rows)
        with self._file:
            mapped = mmap.mmap(self._file.fileno(), self._bytes)
        return np.frombuffer(mapped, empty.dtype).reshape(-1, empty.shape[1])

    def _spill(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (`finish` closes it)
            while len(self._parts) > 1:
                self._file.write(np.ascontiguousarray(self._parts.pop(1)).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: cannot hold the encoded table: {error.strerror}; "
                "set TMPDIR to a folder with more room"
            ) from None
