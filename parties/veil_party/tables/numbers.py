"""Numbers written as text, with either decimal mark and with or without thousands separators."""

import re
import unicodedata
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from veil_party.tables.arrow import Cells
from veil_party.tables.problems import Unreadable

OTHER_MARK = {".": ",", ",": "."}
NOT_A_NUMBER = "is not a number; correct it, or list its spelling under `missing`"
TWO_READINGS = (
    "can be read with a decimal mark or a thousands separator; say which mark is decimal with "
    '`--decimal`, or with `decimal = ","` or `"."` under [reading] in the site file'
)

# These patterns serve both Python and Arrow. M stands for one mark, and O for the other.
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
_UNGROUPED = rf"[+-]?(?:[0-9]+M?[0-9]*|M[0-9]+){_EXPONENT}"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}(?:O[0-9]{2,3})*O[0-9]{3}(?:M[0-9]*)?"
_AMBIGUOUS = r"[+-]?[1-9][0-9]{0,2}M[0-9]{3}"
_SURELY_DECIMAL = (
    rf"[+-]?(?:(?:0?|[0-9]{{4,}})M[0-9]+|[0-9]+M(?:[0-9]{{1,2}}|[0-9]{{4,}})){_EXPONENT}"
)
_SURELY_GROUPED = r"[+-]?[1-9][0-9]{0,2}(?:O[0-9]{3})+(?:O[0-9]{3}|M[0-9]+)"


def _for_marks(pattern: str) -> dict[str, re.Pattern[str]]:
    return {
        mark: re.compile(rf"^\s*{pattern}\s*$".replace("M", f"[{mark}]").replace("O", f"[{other}]"))
        for mark, other in OTHER_MARK.items()
    }


UNGROUPED, GROUPED, AMBIGUOUS = map(_for_marks, (_UNGROUPED, _GROUPED, _AMBIGUOUS))
SURELY_DECIMAL, SURELY_GROUPED = map(_for_marks, (_SURELY_DECIMAL, _SURELY_GROUPED))
ACCOUNTING = re.compile(r"\((.+)\)|(.*[0-9])-")  # (12.50) and 12.50- are negative
SPACED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:[.,][0-9]*)?")


@dataclass
class Decimals:
    """What one file's `1,234` and `1.234` mean. Every other number speaks for itself."""

    declared: str | None
    # Whether a point is decimal until a cell suggests otherwise, as in a comma-separated file.
    point_is_usual: bool
    row_by_row: bool  # other cells may then raise a doubt, but never settle one
    _marks: set[str] = field(default_factory=set)
    _marks_with_grouping: set[str] = field(default_factory=set)

    def learn(self, cells: Cells) -> None:
        if self.declared:
            return
        for seen, proof in (
            (self._marks, SURELY_DECIMAL),
            (self._marks_with_grouping, SURELY_GROUPED),
        ):
            for mark in OTHER_MARK.keys() - seen:
                if pc.any(pc.match_substring_regex(cells, proof[mark].pattern)).as_py():
                    seen.add(mark)
        self._marks |= self._marks_with_grouping

    @property
    def mark(self) -> str | None:
        """The file's decimal mark, if that is settled."""
        if self.declared:
            return self.declared
        if self.point_is_usual and self._marks != {","}:
            return "."
        return next(iter(self._marks)) if len(self._marks) == 1 and not self.row_by_row else None

    def read_plain(self, cells: Cells, unit: str) -> tuple[Cells, Cells]:
        """Which cells Arrow can convert at full speed, and their numbers."""
        mark = self.mark
        if unit:
            cells = pc.replace_substring_regex(cells, rf"^\Q{unit}\E|\Q{unit}\E$", "")
        pattern = UNGROUPED[mark].pattern if mark else r"^\s*[+-]?[0-9]+\s*$"
        plain = pc.match_substring_regex(cells, pattern)
        chosen = pc.ascii_trim_whitespace(cells.filter(plain))
        if mark == ",":
            chosen = pc.replace_substring(chosen, ",", ".")
        return plain, chosen.cast(pa.float64())

    def read(self, text: str, unit: str = "") -> float:
        text = _tidy(text, unit)
        for mark, other in OTHER_MARK.items():
            if AMBIGUOUS[mark].match(text) and self.mark != mark:
                if not self._groups_thousands_with(mark):
                    raise Unreadable(TWO_READINGS)
                return float(text.replace(mark, ""))
            if UNGROUPED[mark].match(text):
                return float(text.replace(mark, "."))
            if GROUPED[mark].match(text) and not AMBIGUOUS[other].match(text):
                return float(text.replace(other, "").replace(mark, "."))
        raise Unreadable(NOT_A_NUMBER)

    def _groups_thousands_with(self, separator: str) -> bool:
        if self.declared:
            return True
        if self.row_by_row:
            return False
        overturns_usual = self.point_is_usual and separator == "."
        marks = {OTHER_MARK[separator]}
        return self._marks == self._marks_with_grouping == marks and not overturns_usual


def looks_like_number(text: str, unit: str = "") -> bool:
    text = _tidy(text, unit)
    return any(form[mark].match(text) for mark in OTHER_MARK for form in (UNGROUPED, GROUPED))


def _tidy(text: str, unit: str = "") -> str:
    """Without the column's own unit, and with ASCII digits, signs and no spaces between groups."""
    if not text.isascii():
        # Width only: full compatibility folding would turn 10² into 102.
        text = "".join(map(_narrow, text)).replace("−", "-")
    text = text.strip()
    if negative := ACCOUNTING.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if unit:
        sign = "-" * text.startswith("-")
        text = sign + text.removeprefix(sign).removeprefix(unit).removesuffix(unit).strip()
    return re.sub("[ '’]", "", text) if SPACED.fullmatch(text) else text


def _narrow(char: str) -> str:
    is_variant = char.isspace() or unicodedata.east_asian_width(char) == "F"
    return unicodedata.normalize("NFKC", char) if is_variant else char
