"""Collecting batches of rows or of ids, in memory or, if large, in a private file.

The file has no name, so no other user can open it, and it goes however the process ends.
"""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from veil_core.arrays import Bools, Ints
from veil_core.errors import InputError
from veil_party.tables.arrow import Cells, from_numbers

LARGEST_IN_MEMORY = 256 * 2**20
LARGEST_IDS_IN_MEMORY = 32 * 2**20
ID_SCHEMA = pa.schema({"id": pa.string()})


class RowStore:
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
        with _writing():
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (`finish` closes it)
            while len(self._parts) > 1:
                self._file.write(np.ascontiguousarray(self._parts.pop(1)).data)
            self._file.flush()


class Ids:
    """A table's ids. Their file is read in parts and not mapped, so they never fill memory."""

    def __init__(self, parts: Iterable[Cells] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(LARGEST_IDS_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = [0]
        for cells in parts:
            self.append(cells)

    def append(self, cells: Cells) -> None:
        with _writing():
            self._file.seek(self._offsets[-1])
            self._file.write(pa.RecordBatch.from_arrays([cells], schema=ID_SCHEMA).serialize())
            self._file.flush()
        self._offsets.append(self._file.tell())

    def parts(self) -> Iterator[tuple[slice, Cells]]:
        """Each batch of ids, after the rows that it covers."""
        done = 0
        for start, end in pairwise(self._offsets):
            self._file.seek(start)
            self._file.readinto(data := pa.allocate_buffer(end - start))
            cells = pa.ipc.read_record_batch(data, ID_SCHEMA).column(0)
            yield slice(done, done := done + len(cells)), cells

    def __iter__(self) -> Iterator[str]:
        for _, cells in self.parts():
            yield from cells.to_pylist()

    def __getitem__(self, rows: slice | Ints | Bools) -> "Ids":
        whole = pa.chunked_array([cells for _, cells in self.parts()], pa.string())
        return Ids(whole.take(from_numbers(np.arange(len(whole))[rows])).chunks)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{tempfile.gettempdir()}: cannot hold the encoded table: {error.strerror}; "
            "set TMPDIR to a folder with more room"
        ) from None
