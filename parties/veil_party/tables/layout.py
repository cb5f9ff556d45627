"""Where the table starts in a text file or a sheet, judged from its first rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from veil_core.columns import category_key
from veil_core.errors import InputError
from veil_party.tables.dates import looks_like_date
from veil_party.tables.numbers import looks_like_number
from veil_party.tables.spelling import UNMEASURED, name_key

SAMPLE_ROWS = 100
# This many of the sample's last rows show what each column holds.
TYPICAL_ROWS = 20
MOST_COLUMNS = 20_000
LONGEST_CHANCE_RUN = 5

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Expected:
    """What is known before a table is opened."""

    wanted: Collection[str] = ()  # the columns that will be asked for; none when drafting
    names: Sequence[str] | None = None  # all columns in order, for a file without a header

    def matches(self, row: Sequence[str]) -> int:
        keys = {name_key(name) for name in self.wanted}
        return len(keys.intersection(map(name_key, row))) if keys else 0


@dataclass(frozen=True)
class Layout:
    names: list[str]
    start: int  # the index of the first row below the header
    has_header: bool


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def filled_width(row: Sequence[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell.strip()), default=0)


def find_layout(rows: Rows, expected: Expected, label: str) -> Layout:
    filled = [index for index, row in enumerate(rows) if not is_blank(row)]
    if not filled:
        raise InputError(f"{label}: is empty; export the table again")
    if max(map(len, rows)) > MOST_COLUMNS:
        raise InputError(f"{label}: has more than {MOST_COLUMNS:,} columns; export fewer")
    typical = [rows[index] for index in filled[max(len(filled) // 2, len(filled) - TYPICAL_ROWS) :]]
    numeric = _numeric_columns(typical)
    first_data = next((index for index in filled if _is_data(rows[index], numeric)), None)
    header = _header_by_shape(rows, filled, first_data)
    if expected.wanted:
        header = _header_by_name(rows, filled, header, expected)
    elif header is not None and (
        (header == first_data and _could_be_data(rows[header], typical))
        or _resembles_record(rows[header], rows[header + 1 :], numeric)
    ):
        raise InputError(
            f"{label}: line {header + 1} may be a header or data; start the file with a header "
            "that names the columns in words, and none of them like one of its own values"
        )
    if header is None:
        names = _names_without_header(rows, typical, expected, label)
        start = _below_titles(rows, filled, first_data, numeric, len(names), label)
        return Layout(names, start, False)
    if first_data is not None and first_data < header and filled_width(rows[first_data]) > 2:
        raise InputError(f"{label}: line {first_data + 1} is data above the header; move it below")
    below = [cell.strip() for row in rows[header + 1 : header + 2] for cell in row]
    if "---" in "".join(below) and all(re.fullmatch(r"[-+]{2,}|", cell) for cell in below):
        raise InputError(f"{label}: line {header + 2} only underlines the header; delete it")
    return Layout([name.strip() for name in rows[header]], header + 1, True)


def _header_by_shape(rows: Rows, filled: list[int], first_data: int | None) -> int | None:
    """The fullest row above the data. Of equals, the first after the last gap."""
    if first_data == filled[0]:
        return first_data if _counts_up(rows[first_data]) else None
    above = [index for index in filled if first_data is None or index < first_data]
    sizes = {index: len({cell.strip() for cell in rows[index]} - {""}) for index in above}
    if first_data is None:
        sizes = {index: sum(bool(cell.strip()) for cell in rows[index]) for index in above}
        header = max(above, key=sizes.__getitem__)
        return None if _recurs(rows[header], rows[header + 1 :]) else header
    if 2 * max(sizes.values()) < sum(bool(cell.strip()) for cell in rows[first_data]):
        return None  # only titles
    fullest = [index for index in above if sizes[index] == max(sizes.values())]
    after_gap = [index for index in fullest if index == 0 or is_blank(rows[index - 1])]
    return after_gap[-1] if after_gap else fullest[0]


def _header_by_name(
    rows: Rows, filled: list[int], guess: int | None, expected: Expected
) -> int | None:
    if guess is not None and expected.matches(rows[guess]) == len(expected.wanted):
        return guess
    best = max(filled, key=lambda index: (expected.matches(rows[index]), index == guess))
    found = expected.matches(rows[best])
    if expected.names:
        return best if 2 * found > len(expected.wanted) else None
    return best if found else guess


def _names_without_header(rows: Rows, typical: Rows, expected: Expected, label: str) -> list[str]:
    if expected.names:
        return list(expected.names)
    if expected.wanted:
        raise InputError(
            f"{label}: has no header row; add one, or list all of its columns in order "
            "as `names` under [table] in the study"
        )
    width = max(filled_width(row) for row in rows if len(row) == len(typical[-1]))
    return [f"column_{number}" for number in range(1, width + 1)]


def _below_titles(
    rows: Rows,
    filled: list[int],
    first_data: int | None,
    numeric: list[int],
    width: int,
    label: str,
) -> int:
    """Where a table without a header starts. Only a row that cannot be data is passed over."""
    for index in filled:
        row = rows[index]
        if first_data is None or index == first_data or 2 * filled_width(row) >= width:
            return index
        if _is_figure(row[0]) or category_key(row[0]) in UNMEASURED:
            return index
        if len(row) >= width and 0 not in numeric:
            raise InputError(
                f"{label}: line {index + 1} may be a title or a row without values; delete it or, "
                "if it is real data, move it down"
            )
    return filled[0]


def _numeric_columns(rows: Rows) -> list[int]:
    def is_numeric(cells: Sequence[str]) -> bool:
        present = [cell for cell in cells if category_key(cell) not in UNMEASURED]
        return 2 * sum(map(_is_figure, present)) > len(present)

    columns = zip_longest(*rows, fillvalue="")
    return [position for position, cells in enumerate(columns) if is_numeric(cells)]


def _is_data(row: Sequence[str], numeric: list[int]) -> bool:
    cells = [row[position] for position in numeric if position < len(row)]
    figures = sum(map(_is_figure, cells))
    gaps = sum(bool(cell.strip()) and category_key(cell) in UNMEASURED for cell in cells)
    words = sum(bool(cell.strip()) for cell in cells) - figures - gaps
    return figures > words and 2 * (figures + gaps) >= len(numeric)


@lru_cache(maxsize=4096)
def _is_figure(cell: str) -> bool:
    return looks_like_number(cell) or looks_like_date(cell)


def _counts_up(row: Sequence[str]) -> bool:
    """Whether a row names its columns 0, 1, 2 as pandas does, or 2019, 2020, 2021."""
    figures = [cell.strip() for cell in row if _is_figure(cell)]
    if len(figures) < 2 or not (
        figures[0] == "0" or (figures[0].isdecimal() and len(figures[0]) == 4)
    ):
        return False
    return figures == [str(int(figures[0]) + step) for step in range(len(figures))]


def _could_be_data(row: Sequence[str], typical: Rows) -> bool:
    """A short run such as 0, 1, 2 also turns up by chance in a table of whole numbers."""
    whole = all(cell.strip().isdecimal() for cells in typical for cell in cells if _is_figure(cell))
    return whole and len(row) <= LONGEST_CHANCE_RUN and all(map(_is_figure, row))


def _resembles_record(row: Sequence[str], below: Rows, numeric: list[int]) -> bool:
    """Column names go into the study that all sites see, so a person's row must never give them."""

    def key(cell: str) -> str:
        # Sodium is `Na`, and may have `NA` below it.
        return cell.strip() if category_key(cell) in UNMEASURED else category_key(cell)

    numbered = _counts_up(row)
    for cell, cells in zip(row, zip_longest(*below, fillvalue=""), strict=False):
        if cell.strip() and not (numbered and _is_figure(cell)) and key(cell) in map(key, cells):
            return True
    above_numbers = {category_key(row[position]) for position in numeric if position < len(row)}
    return any(numeric) and above_numbers <= UNMEASURED  # the first column may be a nameless index


def _recurs(row: Sequence[str], below: Rows) -> bool:
    """In a table of words alone, a row is data if most of its cells turn up again below it."""
    columns = zip_longest(*below, fillvalue="")
    again = sum(cells.count(cell) > 1 for cell, cells in zip(row, columns, strict=False) if cell)
    return 2 * again > len(row)
