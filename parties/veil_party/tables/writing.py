"""Writing a table's values for another process to read, and its labels for people."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from veil_core.arrays import Floats, Ints
from veil_core.columns import Column
from veil_core.files import replacing
from veil_party.tables.arrow import Cells, from_numbers, from_texts
from veil_party.tables.opening import ROW_COLUMN
from veil_party.tables.reading import SiteTable, Values
from veil_party.tables.store import Ids

ROWS_AT_ONCE = 2**18
# A spreadsheet runs a cell that starts like this. A negative whole number is left alone.
FORMULA = r"^([=+@\t\r]|-[0-9]*[^0-9])"


def write_values(
    path: Path,
    columns: Mapping[str, Column],
    values: Floats,
    ids: Ids | None = None,
    id_name: str | None = None,
    row_numbers: Ints | None = None,
) -> None:
    """Write a Parquet file from which `read_columns` gives back these values, ids and numbers."""
    from pyarrow.parquet import write_table

    cells = {
        name: _value_cells(column, values[:, index])
        for index, (name, column) in enumerate(columns.items())
    }
    if ids is not None:
        cells[id_name or "id"] = pa.chunked_array([part for _, part in ids.parts()], pa.string())
    if row_numbers is not None:
        cells[ROW_COLUMN] = from_numbers(row_numbers)
    with replacing(path) as draft:
        table = pa.Table.from_arrays(list(cells.values()), list(cells))
        write_table(table, draft, use_dictionary=False)


def _value_cells(column: Column, values: Floats) -> Cells:
    if column.kind == "number":
        return from_numbers(values)
    whole = from_numbers(np.nan_to_num(np.floor(values)).astype(np.int32))
    present = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    whole = pa.Array.from_buffers(pa.int32(), len(whole), [present, whole.buffers()[1]])
    if column.categories:
        return from_texts([str(category) for category in column.categories]).take(whole)
    return whole.cast(pa.date32())


def write_labels(
    target: Path | BinaryIO, table: SiteTable | Values, clusters: Mapping[str, Ints]
) -> None:
    """Write UTF-8 CSV: each row's id, or else its number, and then the given columns."""
    if isinstance(target, Path):
        with replacing(target) as draft, draft.open("wb") as file:
            file.writelines(_label_lines(table, clusters))
    else:
        target.writelines(_label_lines(table, clusters))


def _label_lines(table: SiteTable | Values, clusters: Mapping[str, Ints]) -> Iterator[bytes]:
    names = ["row" if table.ids is None else table.id_name or "id", *clusters]
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_defused(from_texts(names)).to_pylist())
    yield header.getvalue().encode()
    if any(len(labels) != len(table.row_numbers) for labels in clusters.values()):
        raise ValueError("there must be one label for each row")
    for rows, keys in _numbers(table.row_numbers) if table.ids is None else table.ids.parts():
        quoting = "none"
        if table.ids is not None:
            keys = _defused(keys)
            if pc.any(pc.match_substring_regex(keys, r'[",;\t\r\n]')).as_py():
                quoting = "needed"
        columns = [keys, *(from_numbers(labels[rows]) for labels in clusters.values())]
        lines = io.BytesIO()
        options = arrow_csv.WriteOptions(include_header=False, quoting_style=quoting)
        arrow_csv.write_csv(pa.Table.from_arrays(columns, names), lines, options)
        yield lines.getvalue()


def _numbers(row_numbers: Ints) -> Iterator[tuple[slice, Cells]]:
    for start in range(0, len(row_numbers), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        yield rows, from_numbers(row_numbers[rows])


def _defused(cells: Cells) -> Cells:
    return pc.replace_substring_regex(cells, FORMULA, r"'\1", max_replacements=1)
