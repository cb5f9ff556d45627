"""Guessing from a column's name and a sample of its cells what it holds."""

import re
from collections import Counter
from typing import Literal

from veil_core.columns import category_key
from veil_party.tables.dates import looks_like_date
from veil_party.tables.numbers import looks_like_number

Guess = Literal["number", "date", "text"]

# More categories than this would outweigh the other columns in width, and most would be noise.
MOST_DRAFTED_CATEGORIES = 50
# A column with this share of numbers is numeric, and its other cells are mistakes to report.
NUMERIC_SHARE = 0.9
# Up to this many distinct numbers beside a recurring word, as in 0, 1, 2, "3+", are categories.
FEW_VALUES = 12
# Below this many rows, counting up or never repeating may be chance.
ENOUGH_ROWS = 20

ID_WORDS = {"id", "uuid", "guid", "mrn", "ssn", "identifier", "pseudonym"}
MAYBE_ID_WORDS = {"number", "no", "nr", "key", "code", "patient", "subject", "account", "zip"}
# Names such as `patid`, `Fallnummer` and `SEQN`, which count only if no value repeats.
ID_ENDING = re.compile(r"(?<!pa|ac|lu|ip)id$|(nr|nummer|seqn|participant|respondent|phone)$")
NOTE_WORDS = {"comment", "comments", "note", "notes", "remark", "remarks", "description"}
LOOKS_LIKE_ID = "it looks like an id"
UNIT = re.compile(r"[$€£¥₹%]|(?<=[0-9])\s[^0-9\s()]+$")


def guess_unit(sample: Counter[str]) -> str:
    """The currency sign or unit that every cell carries, as in `$12.50` or `70 kg`."""
    found = UNIT.search(next(iter(sample), ""))
    unit = found[0].strip() if found else ""
    shared = unit and all(unit in text and looks_like_number(text, unit) for text in sample)
    return unit if shared else ""


def guess_kind(sample: Counter[str], unit: str) -> Guess:
    """`sample` counts the spellings that are not missing."""
    numbers = Counter({text: n for text, n in sample.items() if looks_like_number(text, unit)})
    if any(re.fullmatch(r"0\d+", text) for text in numbers) and all(map(str.isdigit, numbers)):
        return "text"  # codes such as 01234
    others = sample - numbers
    if _prevail(numbers, others) and not (len(numbers) <= FEW_VALUES and others.total() > 2):
        return "number"
    dates = Counter({text: count for text, count in others.items() if looks_like_date(text)})
    return "date" if _prevail(dates, sample - dates) else "text"


def _prevail(alike: Counter[str], others: Counter[str]) -> bool:
    share = alike.total() / max(alike.total() + others.total(), 1)
    return share >= NUMERIC_SHARE or (share > 0.5 and others.total() <= 2)


def is_id(name: str, sample: Counter[str]) -> bool:
    words = _words(name)
    if any(looks_like_number(text) and not category_key(text).isdigit() for text in sample):
        return False
    if (
        words[0] in ID_WORDS
        or words[-1] in ID_WORDS
        or words in (["index"], ["row"], ["unnamed", "0"])
    ):
        return True
    varied = sample.total() >= ENOUGH_ROWS and 3 * len(sample) > sample.total()
    is_key = len(sample) == sample.total() and bool(ID_ENDING.search(words[-1]))
    return varied and (is_key or words[-1] in MAYBE_ID_WORDS)


def counts_rows(texts: list[str]) -> bool:
    """Whether a column goes up by one with each row."""
    keys = [category_key(text) for text in texts]
    if len(keys) < ENOUGH_ROWS or not keys[0].isdecimal():
        return False
    return keys == [str(int(keys[0]) + step) for step in range(len(keys))]


def reason_against_categories(name: str, counts: Counter[str]) -> str | None:
    """Why a column of words cannot be clustered on, if it cannot."""
    rows = counts.total()
    wordy = sum(len(text.split()) for text in counts) > 3 * len(counts)
    if _words(name)[-1] in NOTE_WORDS or (wordy and len(counts) > max(FEW_VALUES, rows / 10)):
        return "it is free text"
    if FEW_VALUES < sum(map(looks_like_number, counts)) < len(counts):
        return "it mixes numbers and words"
    if len(counts) > max(2, NUMERIC_SHARE * rows):
        return "it is free text" if wordy else LOOKS_LIKE_ID
    if len(counts) > MOST_DRAFTED_CATEGORIES:
        return f"it has more than {MOST_DRAFTED_CATEGORIES} different values that are not numbers"
    return None


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold()) or [""]
