"""Which character separates a text file's cells, judged from its first lines."""

import csv
from collections import Counter
from contextlib import suppress

from veil_party.tables.layout import Expected, is_blank
from veil_party.tables.numbers import looks_like_number

# A comma loses ties: it is the one that also turns up inside numbers.
SEPARATORS = "\t;|,"
# A separator must split this many rows alike, or half of a shorter file's.
LEAST_ALIKE = 3
HEADER_CANDIDATES = 10


def rows_of_lines(lines: list[str], separator: str) -> list[list[str]]:
    """One row for each line. A row that spans several lines stands at the last of them."""
    rows: list[list[str]] = []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # reading the file proper reports it
        for row in reader:
            rows += [[]] * (reader.line_num - len(rows) - 1) + [row]
    return rows


def find_separator(lines: list[str], expected: Expected) -> str:
    """The one that shows most of the wanted names and, after that, splits most rows alike."""
    rows = {
        separator: [row for row in rows_of_lines(lines, separator) if not is_blank(row)]
        for separator in f"{SEPARATORS} "
    }
    merits = {separator: _merit(found, expected) for separator, found in rows.items()}
    best = max(SEPARATORS, key=merits.__getitem__)
    # Spaces also separate words, so they need more in their favour.
    names, alike = merits[" "]
    if alike > merits[best][1] and names >= merits[best][0]:
        last = rows[" "][-1]
        all_alike = alike == len(rows[" "])
        has_quoted_names = '" "' in lines[0]
        if (
            names > 1
            or has_quoted_names
            or (all_alike and 3 * sum(map(looks_like_number, last)) >= len(last))
        ):
            return " "
    return best if any(merits[best]) else ","


def _merit(rows: list[list[str]], expected: Expected) -> tuple[int, int]:
    split = [row for row in rows if len(row) > 1]
    alike = max(Counter(map(len, split)).values(), default=0)
    if alike < min(len(rows) / 2, LEAST_ALIKE):
        return 0, 0
    return max(map(expected.matches, split[:HEADER_CANDIDATES]), default=0), alike
