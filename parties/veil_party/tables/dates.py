"""Dates written as text. The time of day is dropped, and no time zone is applied."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime

from veil_core.columns import EPOCH, category_key
from veil_party.tables.problems import Unreadable

_FIX = 'give the spelling with `--date-format`, or with `date_format = "%d/%m/%Y"` in the site file'
NOT_A_DATE = f"is not a date such as 2024-01-31; correct it, or {_FIX}"
NO_SUCH_DAY = "is not a day of the calendar; correct it, or list its spelling under `missing`"
TWO_ORDERS = f"can be read day first or month first; {_FIX}"
SHORT_YEAR = f"has a year without its century; {_FIX} (%y reads 69 to 99 as 1969 to 1999)"
SERIAL_NUMBER = "is a number, not a date; if a spreadsheet saved it, format the column as dates"

# Serves both Python and Arrow.
TIME_OF_DAY = (
    r"(?i)(?:,? +|T|:)[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[ap]m)?"
    r"(?: ?(?:z|utc|[+-][0-9]{2}(?::?[0-9]{2})?))?\s*$"
)
_MONTHS = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_NAMED_MONTH = rf"(?P<month>{'|'.join(MONTH_NUMBERS)})"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})"),
    re.compile(r"(?P<year>(?:18|19|20|21)\d\d)(?P<month>\d\d)(?P<day>\d\d)"),
    re.compile(rf"(?P<day>\d{{1,2}})\. ?(?P<month>\d{{1,2}})\. ?{_YEAR}"),
    re.compile(rf"{_DAY}[-/. ]*{_NAMED_MONTH}[-/., ]*{_YEAR}"),
    re.compile(rf"{_NAMED_MONTH}[-/. ]*{_DAY}[-/, ]+{_YEAR}"),
]
_EITHER_ORDER = re.compile(rf"(\d{{1,2}})[-/](\d{{1,2}})[-/]{_YEAR}")


@dataclass
class Dates:
    """One column's spelling of dates. A 13 or more in it shows whether the day comes first."""

    pattern: str | None
    row_by_row: bool = False  # a date must then show its order by itself
    _day_places: set[int] = field(default_factory=set)

    def learn(self, texts: Iterable[str]) -> None:
        for found in filter(None, (_EITHER_ORDER.fullmatch(_day_only(text)) for text in texts)):
            self._day_places |= _day_places(found)

    def read(self, text: str) -> float:
        """Days since 1970."""
        return float((self._day(text) - EPOCH).days)

    def _day(self, text: str) -> date:
        day_only = _day_only(text)
        if self.pattern:
            for attempt in (text.strip(), day_only):
                try:
                    return datetime.strptime(attempt, self.pattern).date()
                except ValueError:
                    continue
            # A spreadsheet's true date cells arrive like this, whatever they look like on screen.
            if not _FORMS[0].fullmatch(day_only):
                raise Unreadable(f"does not fit the date format `{self.pattern}`; correct either")
        year, month, day = self._parts(day_only)
        if len(year) < 4:
            raise Unreadable(SHORT_YEAR)
        try:
            return date(int(year), MONTH_NUMBERS.get(month) or int(month), int(day))
        except ValueError:
            raise Unreadable(NO_SUCH_DAY) from None

    def _parts(self, text: str) -> tuple[str, str, str]:
        for form in _FORMS:
            if found := form.fullmatch(text):
                return found["year"], found["month"], found["day"]
        if found := _EITHER_ORDER.fullmatch(text):
            places = _day_places(found) if self.row_by_row else self._day_places
            if len(places) != 1 and int(found[1]) != int(found[2]):
                raise Unreadable(TWO_ORDERS)
            day_place = min(places, default=1)
            return found["year"], found[3 - day_place], found[day_place]
        raise Unreadable(SERIAL_NUMBER if re.fullmatch(r"\d{5}([.,]\d+)?", text) else NOT_A_DATE)


def looks_like_date(text: str) -> bool:
    text = _day_only(text)
    return any(form.fullmatch(text) for form in (*_FORMS, _EITHER_ORDER))


def _day_places(found: re.Match[str]) -> set[int]:
    return {place for place in (1, 2) if 12 < int(found[place]) <= 31}


def _day_only(text: str) -> str:
    return re.sub(TIME_OF_DAY, "", category_key(text))
