"""Files of transactions, one a line or as a table of transaction and item, and of secrets."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from bs4 import UnicodeDammit

from veil_core.arrays import Ints
from veil_core.columns import category_key
from veil_core.errors import InputError
from veil_core.files import read_bytes, replacing
from veil_party.hiding.baskets import Baskets, item_key
from veil_party.hiding.mining import Itemset
from veil_party.tables import TableFormat
from veil_party.tables.arrow import to_texts
from veil_party.tables.ids import NO_ID
from veil_party.tables.layout import Expected
from veil_party.tables.opening import WORKBOOK_STARTS, open_table
from veil_party.tables.problems import quoted
from veil_party.tables.separator import SEPARATORS
from veil_party.tables.writing import FORMULA

LARGEST_FILE = 2**28  # a file is held in memory, at some forty times its size
MOST_SENSITIVE = 1000
SPACE = " "
NO_SEPARATOR = "\n"  # no line has one
SEPARATOR_NAMES = {"space": SPACE, "tab": "\t", "none": NO_SEPARATOR}
TOP_LINES = 10  # a table's title and header lie within these
# A separator on fewer of the lines than this share is part of an item's name, as in `1,5l`.
LEAST_SEPARATED = 0.1

_NUMBER = r"[ _-]?(id|no|nr|number|name|code)?"
TRANSACTION_NAME = re.compile(rf"t?id|(transaction|basket|order|invoice|receipt|visit){_NUMBER}")
ITEM_NAME = re.compile(rf"(item|product|article){_NUMBER}")
# Comments, and the lines that SPMF and Excel add.
NOTE = re.compile(r"[#%]+\s|@(CONVERTED_FROM_|ITEM=)|sep=")
_FORMULA, _ESCAPED_FORMULA = re.compile(FORMULA), re.compile(f"^'(?={FORMULA[1:]})")
SAY_WHICH = (
    "for a table of transaction and item, give it a header and name those two columns with "
    "`--columns TRANSACTION ITEM`; for one transaction a line, delete any header and add `--lines`"
)


@dataclass(frozen=True)
class BasketFile:
    baskets: Baskets
    separator: str
    # Only for a table of transaction and item: the two columns' names, and each transaction's id.
    columns: tuple[str, str] | None = None
    ids: Sequence[str] = ()
    # Whether each transaction could be one row of a table that was misread.
    like_rows: bool = False

    def write(self, path: Path, entries: Ints) -> None:
        """Write these entries in the layout that they were read in."""
        records: Iterable[Sequence[object]]
        if self.columns:
            rows, items = self.baskets.rows.tolist(), self.baskets.spellings
            pairs = ((self.ids[rows[entry]], items[entry]) for entry in entries.tolist())
            records = chain([self.columns], pairs)
        else:
            records = self.baskets.transactions(entries)
        texts = map(str, {*self.baskets.spellings, *self.ids, *(self.columns or ())})
        if escaped := {text: f"'{text}" for text in texts if _FORMULA.match(text)}:
            records = ([escaped.get(str(cell), cell) for cell in record] for record in records)
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            if self.separator == NO_SEPARATOR:
                file.writelines(f"{item}\n" for (item,) in records)
            else:
                csv.writer(file, delimiter=self.separator, lineterminator="\n").writerows(records)


def read_baskets(
    path: Path,
    columns: tuple[str, str] | None,
    one_a_line: bool,
    format: TableFormat,
    separator: str | None = None,
) -> BasketFile:
    """Without `columns` or `one_a_line` the layout is recognised, or refused as ambiguous.

    `separator` lies between the items of a line, or of one cell of a table.
    """
    separator = separator and SEPARATOR_NAMES.get(separator, separator)
    if columns and one_a_line:
        raise InputError("give either `--columns` or `--lines`, not both")
    if columns:
        return _read_pairs(path, columns, format, separator)
    data = _read_limited(path)
    if data.startswith((b"PAR1", *WORKBOOK_STARTS)) and b"\0" in data:
        with open_table(path, Expected(), format) as grid:
            columns = _pair_header([grid.names])
        if not columns:
            raise InputError(f"{path}: name its two columns with `--columns TRANSACTION ITEM`")
        return _read_pairs(path, columns, format, separator)

    lines = _lines(data, path)
    top = islice(filter(None, lines), TOP_LINES)
    headers = (_cells(line, mark, path) for line in top for mark in SEPARATORS + SPACE)
    if not one_a_line and (columns := _pair_header(headers)):
        return _read_pairs(path, columns, format, separator)
    separator = separator or _separator(lines)
    transactions = [cells for line in lines if (cells := _cells(line, separator, path))]
    if not transactions:
        raise InputError(f"{path}: has no transactions")
    if not one_a_line and (number := _title_or_note(lines, transactions)):
        raise InputError(
            f"{path}: line {number} seems to be a title or a note, and would count as a "
            "transaction; delete all such lines, or add `--lines`"
        )
    if not one_a_line and _resembles_table(transactions, separator):
        raise InputError(f"{path}: may be a table and not one transaction a line; {SAY_WHICH}")
    return BasketFile(Baskets.of(transactions), separator, like_rows=_width(transactions) > 1)


def read_sensitive(path: Path, baskets: Baskets) -> list[Itemset]:
    """One itemset a line. Its separator is the one that yields items of these transactions."""
    itemsets = []
    for number, line in enumerate(_lines(_read_limited(path), path), start=1):
        separators = [separator for separator in SEPARATORS if separator in line]
        readings = [_cells(line, separator, path) for separator in separators or ","]
        readings += [[line], _cells(line, SPACE, path)]
        if readings[0]:
            cells = max(readings, key=lambda cells: np.mean(list(map(baskets.has, cells))))
            itemsets.append(baskets.itemset(cells, f"{path}, line {number}"))
        if len(itemsets) > MOST_SENSITIVE:
            raise InputError(f"{path}: lists over {MOST_SENSITIVE:,} itemsets; hide fewer")
    if not itemsets:
        raise InputError(f"{path}: lists no itemset; write one a line")
    return itemsets


def _read_limited(path: Path) -> bytes:
    if path.is_file() and path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path}: is over {LARGEST_FILE >> 20} MiB, the most that `hide` reads")
    return read_bytes(path)


def _lines(data: bytes, path: Path) -> list[str]:
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup if data else ""
    if decoded is None or "\0" in decoded:
        raise InputError(f"{path}: is not text; save it as CSV, without compression")
    return [line.strip() for line in re.split(r"\r\n?|\n", decoded)]


def _separator(lines: list[str]) -> str:
    counts = {separator: sum(separator in line for line in lines) for separator in SEPARATORS}
    commonest = max(counts, key=counts.__getitem__)
    spaced = sum(SPACE in line for line in lines)
    return commonest if counts[commonest] > LEAST_SEPARATED * spaced else SPACE


def _cells(line: str, separator: str, path: Path) -> list[str]:
    if separator == SPACE:
        line = SPACE.join(line.split())
    if '"' not in line or separator == NO_SEPARATOR:
        cells = [cell.strip() for cell in line.split(separator)]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            raise InputError(f"{path}: has an overlong item; is this the right file?") from None
        cells = [cell.strip() for cell in cells]
    return [*map(_unescaped, filter(None, cells))] if "'" in line else [*filter(None, cells)]


def _unescaped(cell: str) -> str:
    return _ESCAPED_FORMULA.sub("", cell)


def _pair_header(rows: Iterable[list[str]]) -> tuple[str, str] | None:
    for names in rows:
        transaction = [name for name in names if TRANSACTION_NAME.fullmatch(item_key(name))]
        item = [name for name in names if ITEM_NAME.fullmatch(item_key(name))]
        if len(transaction) == len(item) == 1:
            return transaction[0], item[0]
    return None


def _title_or_note(lines: list[str], rows: list[list[str]]) -> int | None:
    """The number of a line that is marked as a note, or of a title whose words are no items."""
    for number, line in enumerate(lines, start=1):
        if NOTE.match(line):
            return number
    gap = lines.index("") if "" in lines[:TOP_LINES] else 0
    above = 1 if rows[0][0].startswith("#") else gap
    words = set(chain.from_iterable(rows[:above]))
    if 0 < above < len(rows) - TOP_LINES and words.isdisjoint(chain.from_iterable(rows[above:])):
        return 1 + lines.index(next(filter(None, lines)))
    return None


def _width(rows: list[list[str]]) -> int:
    """The length of all rows but for a title or a header, or 0 if they have no common one."""
    width, alike = Counter(map(len, rows)).most_common(1)[0]
    return width if len(rows) - alike <= min(TOP_LINES, len(rows) // 10) else 0


def _is_numbered(header: list[str]) -> bool:
    """As pandas and R name columns: `0,1,2` or `V1,V2,V3`."""
    stem = header[0][:-1]
    return header == [f"{stem}{number + bool(stem)}" for number in range(max(len(header), 2))]


def _resembles_table(rows: list[list[str]], separator: str) -> bool:
    """Read as lines, a table would give itemsets no support, and so let them through."""
    width = _width(rows)
    rectangular = width > 1
    ids = [row[0] for row in rows]
    runs = 1 + sum(map(str.__ne__, ids, ids[1:]))
    if rectangular and TOP_LINES < runs == len(set(ids)) < len(ids):
        return True  # each id fills a few neighbouring rows and no others
    if separator == SPACE:
        return False
    if rectangular and width == 2:
        return set(ids).isdisjoint(row[-1] for row in rows if len(row) > 1)
    first = next((index for index, row in enumerate(rows) if len(row) > 1), 0)
    header, body = rows[first], rows[first + 1 :]
    if _is_numbered(header) and len(header) + 1 >= max(map(len, rows)):  # rows may have a name
        return True
    named = any(
        TRANSACTION_NAME.fullmatch(key) or ITEM_NAME.fullmatch(key.rstrip("0123456789"))
        for key in map(item_key, header)
    )
    is_unique = bool(body) and set(header).isdisjoint(chain.from_iterable(body))
    return (rectangular or named) and is_unique


def _read_pairs(
    path: Path, columns: tuple[str, str], format: TableFormat, separator: str | None
) -> BasketFile:
    row_of: dict[str, int] = {}
    rows, items = [], []
    with open_table(path, Expected(columns), format) as grid:
        found = [grid.find(name, "check the names after `--columns`") for name in columns]
        positions = [position for position in found if position is not None]
        grid.problems.raise_any()
        if positions[0] == positions[1]:
            raise InputError("`--columns` takes two different columns: transaction, then item")
        for batch in grid.batches(positions):
            texts = (map(str.strip, to_texts(batch.cells[at])) for at in positions)
            for index, (transaction, item) in enumerate(zip(*texts, strict=True)):
                if item and transaction in NO_ID:
                    place = f"{batch.place(index)}, column {quoted(columns[0])}"
                    grid.problems.add(f"{place}: the transaction is missing; fill it in", "no id")
                elif item:
                    for part in _cells(item, separator, path) if separator else [_unescaped(item)]:
                        rows.append(row_of.setdefault(_unescaped(transaction), len(row_of)))
                        items.append(part)
    if not items:
        raise InputError(f"{path}: column {quoted(columns[1])} is empty")
    spellings: dict[str, str] = {}
    for transaction in row_of:
        # A recipient who joins the two would find itemsets that were never counted.
        if (twin := spellings.setdefault(category_key(transaction), transaction)) != transaction:
            raise InputError(
                f"{path}: the transactions {quoted(twin)} and {quoted(transaction)} may be one; "
                "spell them alike, or rename one"
            )
    baskets = Baskets(items, np.array(rows))
    return BasketFile(baskets, ",", columns, list(row_of), like_rows=len(row_of) == len(items))
