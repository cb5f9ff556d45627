"""Opening a table of any format. A file is known by its first bytes, not by its name."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
import pyarrow as pa

from veil_core.errors import InputError
from veil_party.tables.arrow import Cells, cell_text, from_texts, to_floats
from veil_party.tables.delimited import open_delimited
from veil_party.tables.formulas import COMPUTE, uncomputed_cells
from veil_party.tables.grid import BATCH_CELLS, Batch, Blanks, Grid, batch_of_texts
from veil_party.tables.layout import SAMPLE_ROWS, Expected, filled_width, find_layout, is_blank
from veil_party.tables.numbers import Decimals
from veil_party.tables.problems import Problems, quoted
from veil_party.tables.settings import TableFormat

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Source: TypeAlias = Union[Path, "DataFrame"]

# Where `write_values` keeps the row numbers of the table that the values came from.
ROW_COLUMN = "veilcluster.row"
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# HTML, XML and JSON. Web applications often serve the first two as `.xls`.
MARKUP = re.compile(rb'\s*(<(html|table|!doctype|\?xml)|\[?\s*\{\s*")', re.IGNORECASE)
LARGEST_WORKBOOK = 2**30  # unpacked; a workbook is held in memory whole
SAVE_AS = "save it as CSV, Excel or Parquet, without compression or a password"


@contextmanager
def open_table(
    source: Source, expected: Expected, format: TableFormat, quote_cells: bool = False
) -> Iterator[Grid]:
    """Yield the table, and then raise one InputError with all the problems noted in it."""
    problems = Problems(str(source) if isinstance(source, Path) else "data frame", quote_cells)
    try:
        if isinstance(source, Path):
            yield _open_file(source, expected, format, problems)
        else:
            yield _open_frame(source, expected, format, problems)
    except (OSError, pa.ArrowException) as error:
        # Arrow's own words may quote a cell.
        reason = getattr(error, "strerror", None) or "it is damaged or cut short; export it again"
        problems.add(f"cannot be read: {reason}")
    problems.raise_any()


def _open_file(path: Path, expected: Expected, format: TableFormat, problems: Problems) -> Grid:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is a folder or a pipe; give a table saved as one file")
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        return _open_parquet(path, expected, format, problems)
    if start.startswith(WORKBOOK_STARTS):
        return _open_workbook(path, expected, format, problems)
    is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    if MARKUP.match(start) or (any(0 < byte < 9 for byte in start) and not is_utf16):
        raise InputError(f"{path}: is not a table that can be read; {SAVE_AS}")
    return open_delimited(path, expected, format, problems)


def _open_parquet(path: Path, expected: Expected, format: TableFormat, problems: Problems) -> Grid:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        stored = file.schema_arrow.names
    fields = [name for name in stored if name != ROW_COLUMN]

    def read(wanted: Collection[int], _: Collection[int]) -> Iterator[Batch]:
        chosen = [fields[at] for at in wanted] + [ROW_COLUMN] * (ROW_COLUMN in stored)
        done = 0
        with ParquetFile(path, buffer_size=2**18, pre_buffer=False) as file:
            for part in file.iter_batches(_batch_rows(wanted), columns=list(dict.fromkeys(chosen))):
                columns = dict(zip(part.schema.names, part.columns, strict=True))
                rows = np.arange(done + 1, done + len(part) + 1)
                if ROW_COLUMN in columns:
                    rows = to_floats(columns[ROW_COLUMN]).astype(np.int64)
                yield Batch({at: _simplified(columns[fields[at]]) for at in wanted}, rows)
                done += len(part)

    names = ["" if name.startswith("__index_level_") else name for name in fields]
    return Grid(
        _named(names, expected, problems),
        read,
        Decimals(format.decimal, True, format.row_by_row),
        problems,
    )


def _open_frame(
    frame: "DataFrame", expected: Expected, format: TableFormat, problems: Problems
) -> Grid:
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)

    def read(wanted: Collection[int], _: Collection[int]) -> Iterator[Batch]:
        for start in range(0, len(frame), _batch_rows(wanted)):
            part = frame.iloc[start : start + _batch_rows(wanted)]
            cells = {at: _simplified(_series_cells(part.iloc[:, at])) for at in wanted}
            yield Batch(cells, np.arange(start + 1, start + len(part) + 1))

    names = _named([str(name) for name in frame.columns], expected, problems)
    return Grid(names, read, Decimals(format.decimal, True, format.row_by_row), problems)


def _series_cells(series: "Series") -> Cells:
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # a mix of types
        pairs = zip(series, series.isna(), strict=True)
        return from_texts(["" if gap else cell_text(value) for value, gap in pairs])
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _simplified(cells: Cells) -> Cells:
    """Text, a number, a boolean, a date or a timestamp: the types that the readers know."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _simplified(cells.dictionary_decode())
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    if pa.types.is_decimal(kind):
        return cells.cast(pa.string()).cast(pa.float64() if kind.scale else pa.string())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return cells
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return cells
    try:
        if not pa.types.is_duration(kind):  # its count would lose its unit
            return cells.cast(pa.string())
    except pa.ArrowException:
        pass
    return from_texts([cell_text(value) for value in cells.to_pylist()])


def _named(names: list[str], expected: Expected, problems: Problems) -> list[str]:
    """A frame read from a file without a header has columns 0, 1, 2; the study can name them."""
    if not names:
        raise InputError(f"{problems.label}: has no columns")
    unnamed = names == [str(position) for position in range(len(expected.names or ()))]
    return list(expected.names or ()) if unnamed else [name.strip() for name in names]


def _batch_rows(wanted: Collection[int]) -> int:
    return BATCH_CELLS // len(wanted)


def _open_workbook(path: Path, expected: Expected, format: TableFormat, problems: Problems) -> Grid:
    sheets = _read_sheets(path, format.sheet)
    sheet = _choose_sheet(sheets, expected, path)
    rows = sheets[sheet]
    layout = find_layout(rows[:SAMPLE_ROWS], expected, problems.label)
    lines = [line for line, row in enumerate(rows, 1) if line > layout.start and not is_blank(row)]
    records = [rows[line - 1] for line in lines]
    if not layout.has_header and max(map(filled_width, records)) != len(layout.names):
        raise InputError(
            f"{path}: has no header row, and not the {len(layout.names)} columns named"
        )
    blanks = Blanks()
    for above, line in pairwise([layout.start, *lines]):
        blanks.skip(above + 1, True, line - above - 1)

    def read(wanted: Collection[int], _: Collection[int]) -> Iterator[Batch]:
        for line, position, cell in uncomputed_cells(path, sheet):
            if line > layout.start and position in wanted:
                problems.add(f"cell {cell} {COMPUTE}", kind=COMPUTE)
        yield batch_of_texts(records, wanted, list(range(1, len(lines) + 1)), lines)

    return Grid(
        layout.names,
        read,
        Decimals(format.decimal, True, format.row_by_row),
        problems,
        layout.has_header,
        blanks,
    )


def _read_sheets(path: Path, only: str | None) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
                    raise InputError(f"{path}: is over 1 GiB unpacked; save the table as CSV")
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            if only is None:
                shown = SheetVisibleEnum.Visible
                names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
            else:
                names = [name for name in book.sheet_names if name.casefold() == only.casefold()]
            if not names:
                raise InputError(f"{path}: has no such sheet; use {_listed(book.sheet_names)}")
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            return {sheet.name: _rows_as_text(sheet.to_python(False)) for sheet in sheets}
    except (CalamineError, zipfile.BadZipFile):
        raise InputError(f"{path}: is not a workbook that can be read; {SAVE_AS}") from None


def _rows_as_text(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    # One stray cell at the foot of a sheet brings a million empty rows with it.
    return [[] if row.count("") == len(row) else list(map(cell_text, row)) for row in rows]


def _choose_sheet(sheets: dict[str, list[list[str]]], expected: Expected, path: Path) -> str:
    """The one sheet that has the wanted columns or, when drafting, anything like a table."""

    def merit(name: str) -> tuple[int, bool, bool]:
        rows = [row for row in sheets[name][:SAMPLE_ROWS] if not is_blank(row)]
        wide = sum(sum(map(bool, row)) > 1 for row in rows)
        return max(map(expected.matches, rows), default=0), wide > 1, bool(rows)

    merits = {name: merit(name) for name in sheets}
    best = [name for name in sheets if merits[name] == max(merits.values())]
    if len(best) > 1 and any(merits[best[0]]):
        raise InputError(
            f"{path}: the table could be on sheet {_listed(best)}; choose with `--sheet`, "
            "or with `sheet` under [reading] in the site file"
        )
    return best[0]


def _listed(names: Sequence[str]) -> str:
    return " or ".join(map(quoted, names))
