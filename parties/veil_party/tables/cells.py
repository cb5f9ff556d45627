"""One column's cells become its values: numbers, days since 1970 or category indices."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veil_core.arrays import Floats, Ints
from veil_core.columns import EPOCH, Column, Spelling, category_key
from veil_party.tables.arrow import (
    Cells,
    distinct_texts,
    from_numbers,
    is_text,
    to_flags,
    to_floats,
)
from veil_party.tables.dates import TIME_OF_DAY, Dates
from veil_party.tables.grid import Batch, Grid
from veil_party.tables.problems import Unreadable, quoted
from veil_party.tables.settings import ColumnSource
from veil_party.tables.spelling import UNMEASURED, USUAL_MISSING

NOT_FINITE = "is not a finite number; correct it, or empty it if the value is missing"
MOST_CATEGORIES_LISTED = 8
TRUTH = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class ColumnReader:
    grid: Grid
    position: int
    column: Column
    source: ColumnSource
    table_missing: tuple[Spelling, ...]
    dates: Dates

    @property
    def takes_numbers(self) -> bool:
        """Whether the cells may be parsed as numbers before this reader sees their spelling."""
        return self.column.kind == "number" and not self.source.values

    def read(self, batch: Batch) -> Floats:
        cells = batch.cells[self.position]
        if self.column.categories:
            return self._each_distinct(batch, cells, self._category)
        if self.column.kind == "date":
            return self._read_dates(batch, cells)
        numbers = self._read_numbers(batch, cells)
        if np.isinf(numbers).any():
            self._report(batch, np.flatnonzero(np.isinf(numbers)), "inf", NOT_FINITE)
            numbers = np.where(np.isinf(numbers), np.nan, numbers)
        if self._in_study_units:
            return numbers
        with np.errstate(over="ignore"):  # it is clipped to the bound like any large value
            return numbers * self.source.multiply + self.source.add

    def _read_numbers(self, batch: Batch, cells: Cells) -> Floats:
        if self.source.values or pa.types.is_temporal(cells.type):
            return self._each_distinct(batch, cells, self._number)
        codes = self._number_codes
        if not is_text(cells):
            numbers = to_floats(cells)
            codes = codes.astype(np.float32) if pa.types.is_float32(cells.type) else codes
        else:
            plain, converted = self.grid.decimals.read_plain(cells, self._unit)
            flags = to_flags(plain)
            others = np.flatnonzero(~flags)
            numbers = np.empty(len(cells))
            numbers[flags] = to_floats(converted)
            odd = cells.take(from_numbers(others))
            numbers[others] = self._each_distinct(batch, odd, self._number, others)
        return np.where(np.isin(numbers, codes), np.nan, numbers) if len(codes) else numbers

    def _read_dates(self, batch: Batch, cells: Cells) -> Floats:
        if pa.types.is_timestamp(cells.type):
            cells = (pc.local_timestamp(cells) if cells.type.tz else cells).cast(pa.date32())
        elif is_text(cells) and not self.dates.pattern:
            cells = pc.replace_substring_regex(cells, TIME_OF_DAY, "")  # far fewer are distinct
        self.dates.learn(distinct_texts(cells)[0])
        return self._each_distinct(batch, cells, self._date)

    def _each_distinct(
        self, batch: Batch, cells: Cells, read: Callable[[str], float], indices: Ints | None = None
    ) -> Floats:
        """Read each distinct spelling once. `indices` place the cells within the batch."""
        texts, which = distinct_texts(cells)
        values = np.full(len(texts), np.nan)
        faults: dict[int, str] = {}
        for index, text in enumerate(() if self.grid.problems.hopeless else texts):
            key = category_key(text)
            try:
                if key in self._replacements:
                    values[index] = self._replacements[key]
                else:
                    values[index] = read(text)
            except Unreadable as fault:
                faults[index] = str(fault)
        counts = np.bincount(which, minlength=len(texts)) if faults else ()
        for index, reason in faults.items():
            if self.grid.problems.wants(self._kind(reason)):
                found = np.flatnonzero(which == index)
                self._report(
                    batch, found if indices is None else indices[found], texts[index], reason
                )
            else:
                self.grid.problems.add("", self._kind(reason), int(counts[index]))
        return values[which]

    def _report(self, batch: Batch, indices: Ints, text: str, reason: str) -> None:
        problems = self.grid.problems
        where = f"{batch.place(indices[0])}, {self._name}"
        problems.add(f"{where}: {problems.cell(text)} {reason}", self._kind(reason), len(indices))

    def _kind(self, reason: str) -> str:
        return f"{self.position} {reason}"

    def _number(self, text: str) -> float:
        key = category_key(text)
        if key in UNMEASURED or key in TRUTH:
            return TRUTH.get(key, np.nan)
        if key.lstrip("+-") in ("inf", "infinity", "∞"):
            raise Unreadable(NOT_FINITE)
        number = self.grid.decimals.read(text, self._unit)
        return self._replacements.get(category_key(number), number)

    def _date(self, text: str) -> float:
        if category_key(text) in UNMEASURED:
            return np.nan
        days = self.dates.read(text)
        return self._replacements.get(str(EPOCH + timedelta(days)), days)

    def _category(self, text: str) -> float:
        key = category_key(text)
        if key in USUAL_MISSING:
            return np.nan
        # Another spelling of a numeric code: `01`, `1,0`, `1e0` or `TRUE` for 1.
        with suppress(Unreadable, KeyError):
            number = TRUTH[key] if key in TRUTH else self.grid.decimals.read(text)
            return self._replacements[category_key(number)]
        listed = [quoted(str(category)) for category in self.column.categories or ()]
        if len(listed) > MOST_CATEGORIES_LISTED:
            listed[MOST_CATEGORIES_LISTED:] = ["..."]
        raise Unreadable(
            f"is not one of the study's categories ({', '.join(listed)}); correct it, map it under "
            "`values` in the site file, or list it under `missing`"
        )

    @property
    def _name(self) -> str:
        return f"column {quoted(self.grid.names[self.position])}"

    @property
    def _unit(self) -> str:
        """The unit that a cell may carry. One like `1/min` could pass for part of the number."""
        unit = self.column.unit
        return unit if self._in_study_units and not re.search(r"^[\d.,+-]|\\", unit) else ""

    @property
    def _in_study_units(self) -> bool:
        return (self.source.multiply, self.source.add) == (1, 0)

    @cached_property
    def _replacements(self) -> dict[str, float]:
        """The value of each spelling that the study or the site lists. Later lists win."""
        known = _missing(self.table_missing)
        for rank, category in enumerate(self.column.categories or ()):
            known[category_key(category)] = rank
        known |= _missing(self.column.missing)
        mapped = {
            category_key(spelling): self._mapped(spelling, meaning, known)
            for spelling, meaning in self.source.values.items()
        }
        return known | mapped | _missing(self.source.missing)

    def _mapped(self, spelling: str, meaning: Spelling, known: dict[str, float]) -> float:
        if self.column.categories and category_key(meaning) in known:
            return known[category_key(meaning)]
        if self.column.kind == "number" and not isinstance(meaning, str):
            return float(meaning)
        if self.column.kind == "date":
            with suppress(Unreadable):
                return Dates(None).read(str(meaning))
        kind = "category" if self.column.categories else self.column.kind
        self.grid.problems.add(
            f"{self._name}: the site file maps {quoted(spelling)} to {quoted(str(meaning))}, "
            f"which is not a {kind} of that column; correct `values`"
        )
        return np.nan

    @cached_property
    def _number_codes(self) -> Floats:
        """The numbers that stand for a missing value."""
        codes = []
        for key in self._replacements:
            with suppress(ValueError):
                codes.append(float(key.replace(",", ".")))
        return np.array(codes)


def read_batches(
    grid: Grid, readers: Collection[ColumnReader], as_text: Collection[int]
) -> Iterator[Batch]:
    """The batches that these readers need, each once it has had its say on the decimal mark."""
    figures = {reader.position for reader in readers if reader.column.kind == "number"}
    spelt = {*as_text, *(reader.position for reader in readers if not reader.takes_numbers)}
    for batch in grid.batches(figures | spelt, figures - spelt):
        for position in figures:
            if is_text(batch.cells[position]):
                grid.decimals.learn(batch.cells[position])
        yield batch


def _missing(spellings: Iterable[Spelling]) -> dict[str, float]:
    return dict.fromkeys(map(category_key, spellings), np.nan)
