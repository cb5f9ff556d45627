"""CSV and its relatives.

A file is read in blocks. Arrow parses a block in which every line is one full row; Python's csv
module, which is slower but sees blank, ragged and multi-line rows, parses any other.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from veil_core.errors import InputError
from veil_party.tables.arrow import from_texts, is_text, to_flags, to_floats
from veil_party.tables.grid import Batch, Blanks, Grid, batch_of_texts, place
from veil_party.tables.kinds import counts_rows, is_id
from veil_party.tables.layout import (
    SAMPLE_ROWS,
    Expected,
    Layout,
    Rows,
    filled_width,
    find_layout,
    is_blank,
)
from veil_party.tables.numbers import Decimals
from veil_party.tables.problems import Problems
from veil_party.tables.separator import find_separator, rows_of_lines
from veil_party.tables.settings import TableFormat
from veil_party.tables.spelling import UNMEASURED

BLOCK_BYTES = 8 * 2**20
LONGEST_LINE = 4 * 2**20
# Stands in for a decimal mark that is not settled, so that only whole numbers are parsed.
NO_MARK = "\x01"
NULLS = sorted({form for key in UNMEASURED for form in (key, key.upper(), key.title())} | {"NaN"})
UNCLOSED_QUOTE = 'opens a quote (") that is not closed on that line; close or remove it'
ENDLESS_CELL = 'has a cell of over 128 KB; look for a quote (") that is never closed'
ROW_NAMES = (
    "the rows are numbered and have one cell more than the header, so its names may be shifted; "
    "in R save with `row.names = FALSE`, or else add the missing name to the header"
)


def open_delimited(path: Path, expected: Expected, format: TableFormat, problems: Problems) -> Grid:
    with path.open("rb") as file:
        head = next(_blocks(file, problems.label), b"")
    lines = [line.decode() for line in head[: _end_of_lines(head, SAMPLE_ROWS)].splitlines(True)]
    separator = find_separator(lines, expected)
    rows = rows_of_lines(lines, separator)
    layout = find_layout(rows, expected, problems.label)
    sample = [row for row in rows[layout.start :] if not is_blank(row)]
    named = filled_width(layout.names)
    usual = Counter(map(len, sample)).most_common(1)[0][0] if sample else named
    overflows = any(filled_width(row) > len(layout.names) for row in sample if len(row) == usual)
    if layout.has_header and usual == len(layout.names) + 1 and _has_row_names(sample, layout):
        raise InputError(f"{problems.label}: {ROW_NAMES}")
    width = usual if usual >= named and not overflows else len(layout.names)
    decimals = Decimals(format.decimal, separator in ", ", format.row_by_row)
    spare = range(len(layout.names), width)
    reader = _Reader(path, separator, layout.start, width, named, spare, sample, decimals, problems)
    names = layout.names[:width]
    return Grid(names, reader.read, decimals, problems, layout.has_header, reader.blanks)


def _has_row_names(sample: Rows, layout: Layout) -> bool:
    """Whether the first cells number the rows, under a name that seems meant for other values."""
    firsts = [row[0] for row in sample]
    return counts_rows(firsts) and not is_id(layout.names[0], Counter(firsts))


def _blocks(file: BinaryIO, label: str) -> Iterator[bytes]:
    """The file as UTF-8, cut at line ends."""
    # UTF-16 cannot be cut at a byte that looks like a line end, so it is converted whole.
    is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    file.seek(0)
    if is_utf16:
        file = io.BytesIO(_utf8(file.read()))
    while True:
        # Finding the cut first saves joining the block to the rest of its last line.
        start = file.tell()
        file.seek(start + BLOCK_BYTES)
        rest = file.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            if b"\r" not in rest:
                raise InputError(f"{label}: has a line over {LONGEST_LINE >> 20} MiB long")
            rest += file.readline()
        file.seek(start)
        if not (block := _utf8(file.read(BLOCK_BYTES + len(rest)))):
            return
        yield block if b"\n" in block else block.replace(b"\r", b"\n")


def _utf8(data: bytes) -> bytes:
    if data.isascii():
        return data
    from bs4 import UnicodeDammit

    return (UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or "").encode()


@dataclass(frozen=True)
class _Reader:
    path: Path
    separator: str
    lines_above: int
    width: int  # the fields of a row
    named: int  # those up to the last one with a name
    spare: range  # those beyond the header's end, which must be empty
    sample: Rows
    decimals: Decimals
    problems: Problems
    blanks: Blanks = field(default_factory=Blanks)

    def read(self, wanted: Collection[int], numeric: Collection[int]) -> Iterator[Batch]:
        figures = [row[at] for row in self.sample if len(row) == self.width for at in numeric]
        self.decimals.learn(from_texts(figures))
        line, row = self.lines_above, 0
        with self.path.open("rb") as file:
            blocks = _blocks(file, self.problems.label)
            for index, block in enumerate(blocks):
                if index == 0:
                    block = block[_end_of_lines(block, self.lines_above) :]
                if table := self._parse_regular(block, wanted, numeric):
                    cells = {at: table[str(at)].combine_chunks() for at in wanted}
                    numbers = np.arange(1, len(table) + 1)
                    yield Batch(cells, row + numbers, line + numbers)
                    empty = _blank_lines_at_end(block)
                    self.blanks.data_follows()
                    self.blanks.skip(line + len(table) + 1, self.width == 1, empty)
                    line, row = line + len(table) + empty, row + len(table)
                else:
                    batch, line, row = self._parse_any(block, blocks, wanted, line, row)
                    yield batch

    def _parse_regular(
        self, block: bytes, wanted: Collection[int], numeric: Collection[int]
    ) -> pa.Table | None:
        separator = self.separator.encode()
        has_quotes = b'"' in block
        if has_quotes and (block.count(b'"') % 2 or separator + b' "' in block):
            return None
        if separator == b" " and b"  " in block:
            return None
        if not (end := _end_of_rows(block)):
            return None
        body = _owned_by_arrow(memoryview(block)[:end])
        for as_numbers in (numeric, ()) if numeric else ((),):
            types = {at: pa.float64() if at in as_numbers else pa.string() for at in wanted}
            types |= dict.fromkeys(self.spare, pa.null())
            with suppress(pa.ArrowInvalid):
                table = self._parse_as(body, types, has_quotes)
                break
        else:
            return None
        if has_quotes and len(table) != block.count(b"\n", 0, end) + 1:
            return None
        return None if _may_have_blank_rows(table) else table

    def _parse_as(self, body: pa.Buffer, types: dict[int, pa.DataType], quotes: bool) -> pa.Table:
        return arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(column_names=[str(at) for at in range(self.width)]),
            arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=quotes, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types={str(at): kind for at, kind in types.items()},
                include_columns=[str(at) for at in types],
                null_values=NULLS,
                decimal_point=self.decimals.mark or NO_MARK,
                check_utf8=False,
            ),
        )

    def _parse_any(
        self, block: bytes, later: Iterator[bytes], wanted: Collection[int], line: int, row: int
    ) -> tuple[Batch, int, int]:
        """The block's rows, and the counts of lines and of rows at its end."""
        texts = block.splitlines(True)

        def feed() -> Iterator[str]:
            """A quoted cell may run on into the next block, which then joins this one."""
            yield from map(bytes.decode, texts)
            for following in later:
                more = following.splitlines(True)
                texts.extend(more)
                yield from map(bytes.decode, more)

        reader = csv.reader(feed(), delimiter=self.separator, skipinitialspace=True)
        records, rows, lines = [], [], []
        while (start := reader.line_num) < len(texts):
            try:
                record = next(reader)
            except csv.Error:
                self.problems.add(f"{place(row + 1, line + start + 1)} {ENDLESS_CELL}")
                break
            if is_blank(record):
                self.blanks.skip(line + start + 1, max(len(record), 1) >= self.named)
                continue
            self.blanks.data_follows()
            row += 1
            if fault := self._fault(record, texts[start : reader.line_num]):
                self.problems.add(f"{place(row, line + start + 1)} {fault}", kind="ragged")
            else:
                records.append(record + [""] * (self.width - len(record)))
                rows.append(row)
                lines.append(line + start + 1)
        return batch_of_texts(records, wanted, rows, lines), line + len(texts), row

    def _fault(self, record: list[str], texts: list[bytes]) -> str | None:
        if len(texts) > 1 and self._swallows_rows(texts):
            return UNCLOSED_QUOTE
        due, found = self.width, len(record)
        # Between aligned columns a gap leaves no trace, and spaces at the end would hide that.
        is_aligned = self.separator == " " and b"  " in texts[0]
        if is_aligned or any(map(str.strip, record[self.spare.start : self.spare.stop])):
            due, found = self.named, filled_width(record)
        elif found == self.named or (self.separator == " " and filled_width(record) == self.named):
            return None
        if found == due:
            return None
        return (
            f"should have {due} cells and has {found}; look for a stray or "
            "missing separator or quote, and delete notes that are not data"
        )

    def _swallows_rows(self, texts: list[bytes]) -> bool:
        """Whether a record of several lines is really several rows behind a stray quote."""
        lines = [text.decode() for text in texts]
        if all(line.count(self.separator) >= max(self.width - 1, 1) for line in lines):
            return True
        try:
            list(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return True
        return False


def _owned_by_arrow(data: memoryview) -> pa.Buffer:
    """Arrow's threads abort the process if they let go of Python's bytes as Python exits."""
    copy = pa.allocate_buffer(len(data))
    memoryview(copy).cast("B")[:] = data
    return copy


def _may_have_blank_rows(table: pa.Table) -> bool:
    if any(not is_text(column) and not column.null_count for column in table.columns):
        return False
    blank = np.ones(len(table), bool)
    for column in table.columns:
        cells = column.combine_chunks()
        if is_text(cells):
            blank &= to_floats(pc.binary_length(pc.utf8_trim_whitespace(cells))) == 0
        else:
            blank &= to_flags(cells.is_null())
        if not blank.any():
            return False
    return True


def _end_of_lines(block: bytes, count: int) -> int:
    ends = [end.end() for end in islice(re.finditer(rb"\r\n|\r|\n|\Z", block), count)]
    return ends[-1] if ends else 0


def _end_of_rows(block: bytes) -> int:
    end = len(block)
    while end and block[end - 1] in b"\r\n":
        end -= 1
    return end


def _blank_lines_at_end(block: bytes) -> int:
    return max(len(block[_end_of_rows(block) :].splitlines()) - 1, 0)
