"""Collecting what is wrong with a table, so that one run reports all of it."""

from collections import Counter
from dataclasses import dataclass, field

from veil_core.errors import InputError

SHOWN_OF_A_KIND = 5
MOST_SHOWN = 60
# A table this broken is not worth reading to its end.
HOPELESS = 100_000
LONGEST_QUOTE = 40


class Unreadable(Exception):
    """Why one cell has no value. It never quotes the cell."""


@dataclass
class Problems:
    """Cells are quoted only on request: a party's errors tend to end up in logs and tickets."""

    label: str
    quote_cells: bool = False
    _shown: dict[str, list[str]] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)

    def add(self, message: str, kind: str = "", count: int = 1) -> None:
        """Only the first few messages of a kind are shown; the others are counted."""
        kind = kind or message
        self._counts[kind] += count
        if self.wants(kind):
            self._shown.setdefault(kind, []).append(message)

    def wants(self, kind: str) -> bool:
        return len(self._shown.get(kind, ())) < SHOWN_OF_A_KIND

    def cell(self, text: str) -> str:
        return quoted(text) if self.quote_cells else "the cell"

    @property
    def hopeless(self) -> bool:
        return self._counts.total() > HOPELESS

    def forget(self) -> None:
        if not self.hopeless:
            self._shown.clear()
            self._counts.clear()

    def raise_any(self) -> None:
        lines = []
        for kind, messages in self._shown.items():
            more = self._counts[kind] - len(messages)
            lines += messages[:-1]
            lines.append(f"{messages[-1]} (and {more:,} more like it)" if more else messages[-1])
        if len(lines) > MOST_SHOWN:
            lines[MOST_SHOWN:] = [f"and {len(lines) - MOST_SHOWN:,} more problems"]
        if lines:
            raise InputError("\n".join(f"{self.label}: {line}" for line in lines))


def quoted(text: str) -> str:
    """Short, and with nothing that a terminal would act on."""
    short = text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "..."
    return f"`{printable(short)}`"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
