"""Drafting a study's columns from tables. What this reads off the data is not private."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice
from pathlib import Path

import numpy as np

from veil_core.arrays import Floats
from veil_core.columns import EPOCH, MOST_CATEGORIES, Column, Spelling, category_key
from veil_core.errors import InputError
from veil_core.study import Table
from veil_party.tables import kinds
from veil_party.tables.arrow import Cells, distinct_texts, to_texts
from veil_party.tables.cells import ColumnReader, read_batches
from veil_party.tables.dates import Dates
from veil_party.tables.footers import FooterCheck
from veil_party.tables.grid import Grid
from veil_party.tables.layout import Expected
from veil_party.tables.opening import open_table
from veil_party.tables.problems import quoted
from veil_party.tables.settings import AS_DECLARED, AS_FOUND, TableFormat
from veil_party.tables.spelling import UNMEASURED, USUAL_MISSING, name_key
from veil_party.tables.summaries import Summaries

SAMPLE_CELLS = 500
USUAL_CODES = np.array([-99999, -9999, -999, -99, -9, 99, 999, 9999, 99999])
NO_NAME = "it has no name"


@dataclass(frozen=True)
class Draft:
    columns: dict[str, Column]
    table: Table
    set_aside: dict[str, str]
    # The values of numeric columns that hold a few whole numbers, and so may be codes.
    codes: dict[str, list[int]] = field(default_factory=dict)
    # Numbers such as -999 that lie far from the rest of their column.
    strays: dict[str, int] = field(default_factory=dict)

    @property
    def stray_notes(self) -> list[str]:
        return [
            f"{quoted(name)} holds {code}, far from its other values. If that means no value, "
            f"give the column `missing = [{code}]` and narrower bounds in the study file."
            for name, code in self.strays.items()
        ]


@dataclass
class _Survey:
    """What the tables have shown of one column so far."""

    name: str
    sample: Counter[str] = field(default_factory=Counter)
    reason: str | None = None
    kind: kinds.Guess = "text"
    unit: str = ""
    low: float = math.inf
    high: float = -math.inf
    uncoded: tuple[float, float] = math.inf, -math.inf  # the range without the usual codes
    few_values: set[float] = field(default_factory=set)
    spellings: Counter[str] = field(default_factory=Counter)

    @property
    def stand_in(self) -> Column:
        """Tells a reader what to read before the bounds are known."""
        bounds = (EPOCH, EPOCH + timedelta(1)) if self.kind == "date" else (0, 1)
        return Column(bounds=bounds, unit=self.unit)

    @property
    def stray(self) -> int | None:
        """A usual code for no value that is farther from the other values than those span."""
        low, high = self.uncoded
        ends = (self.low, low - self.low), (self.high, self.high - high)
        return next((int(end) for end, gap in ends if gap > high - low > 0), None)

    def add_values(self, values: Floats) -> None:
        self.low, self.high = _widened(self.low, self.high, values)
        self.uncoded = _widened(*self.uncoded, values[~np.isin(values, USUAL_CODES)])
        if len(self.few_values) <= kinds.FEW_VALUES:
            self.few_values.update(
                np.unique(values[~np.isnan(values)])[: kinds.FEW_VALUES + 1].tolist()
            )

    def add_spellings(self, cells: Cells) -> None:
        if len(self.spellings) <= MOST_CATEGORIES:
            self.spellings.update(_count(cells))


def _widened(low: float, high: float, values: Floats) -> tuple[float, float]:
    return float(np.fmin.reduce(values, initial=low)), float(np.fmax.reduce(values, initial=high))


def draft_columns(
    paths: Sequence[Path],
    table: Table,
    exclude: Collection[str] = (),
    format: TableFormat = AS_FOUND,
) -> Draft:
    """Infer each column's kind, and its exact range or its categories, over all the tables."""
    table, surveys = _sample(paths, table, exclude, format)
    for survey in surveys:
        survey.unit = kinds.guess_unit(survey.sample)
        survey.kind = kinds.guess_kind(survey.sample, survey.unit)
        if not survey.reason and kinds.is_id(survey.name, survey.sample):
            survey.reason = kinds.LOOKS_LIKE_ID
    for path in paths:
        with _open(path, table, format) as grid:
            _measure(grid, [survey for survey in surveys if not survey.reason], table, format)
    drafted = {survey.name: survey.reason or _column(survey, table) for survey in surveys}
    columns = {name: found for name, found in drafted.items() if isinstance(found, Column)}
    set_aside = {name: found for name, found in drafted.items() if isinstance(found, str)}
    if not columns:
        reasons = "".join(f"\n  {quoted(name)}: {reason}" for name, reason in set_aside.items())
        raise InputError(f"{paths[0]}: no column is left to cluster on{reasons}")
    codes = {
        survey.name: sorted(map(int, survey.few_values))
        for survey in surveys
        if survey.name in columns
        and survey.kind == "number"
        and len(survey.few_values) <= kinds.FEW_VALUES
        and all(value.is_integer() for value in survey.few_values)
    }
    strays = {survey.name: survey.stray for survey in surveys if survey.stray}
    return Draft(columns, table, set_aside, codes, strays)


def _open(path: Path, table: Table, format: TableFormat) -> AbstractContextManager[Grid]:
    return open_table(path, Expected(table.names or (), table.names), format)


def _sample(
    paths: Sequence[Path], table: Table, exclude: Collection[str], format: TableFormat
) -> tuple[Table, list[_Survey]]:
    surveys: dict[str, _Survey] = {}
    found: dict[Path, set[str]] = {}
    skipped = [*exclude, *filter(None, [table.id])]
    for path in paths:
        with _open(path, table, format) as grid:
            if not grid.has_header:
                table = table.model_copy(update={"names": tuple(grid.names)})
            left_out = {grid.find(name, "check its spelling") for name in skipped}
            here = {}
            for position, name in enumerate(grid.names):
                if position in left_out:
                    continue
                shown = name or f"column {position + 1}"
                here[position] = surveys.setdefault(name_key(shown), _Survey(shown))
                if not name:
                    here[position].reason = NO_NAME
            _refuse_twins(grid, here)
            found[path] = {survey.name for survey in here.values()}
            _sample_cells(grid, here, table)
    for path, names in found.items():
        for survey in surveys.values():
            if survey.name not in names and not survey.reason:
                survey.reason = f"{path.name} does not have it"
    # Trailing separators leave columns with neither a name nor a cell, which nobody will miss.
    return table, [s for s in surveys.values() if s.sample or s.reason != NO_NAME]


def _refuse_twins(grid: Grid, surveys: dict[int, _Survey]) -> None:
    first: dict[str, int] = {}
    for position, survey in surveys.items():
        if first.setdefault(survey.name, position) != position:
            grid.problems.add(
                f"columns {first[survey.name] + 1} and {position + 1} are both named "
                f"{quoted(survey.name)}; rename or delete one"
            )


def _sample_cells(grid: Grid, surveys: dict[int, _Survey], table: Table) -> None:
    """Sample each column from the first batch in which it has anything."""
    missing = UNMEASURED | set(map(category_key, table.missing))
    waiting = dict(surveys)
    for batch in grid.batches(surveys):
        for position, survey in list(waiting.items()):
            cells = batch.cells[position]
            if batch.rows[0] == 1 and kinds.counts_rows(to_texts(cells[:SAMPLE_CELLS])):
                survey.reason = survey.reason or "it numbers the rows"
            for part in cells[:SAMPLE_CELLS], cells:
                counts = _count(part)
                present = (text for text in counts if category_key(text) not in missing)
                sample = {text: counts[text] for text in islice(present, SAMPLE_CELLS)}
                if len(sample) > kinds.FEW_VALUES:
                    break
            if sample:
                survey.sample.update(sample)
                del waiting[position]
        if not waiting:
            break


def _measure(grid: Grid, surveys: list[_Survey], table: Table, format: TableFormat) -> None:
    placed = {grid.positions_of(survey.name)[0]: survey for survey in surveys}
    readers = {
        at: ColumnReader(
            grid, at, survey.stand_in, AS_DECLARED, table.missing, Dates(format.date_format)
        )
        for at, survey in placed.items()
        if survey.kind != "text"
    }
    worded = placed.keys() - readers.keys()
    footer = FooterCheck(Summaries([0]))
    for batch in read_batches(grid, readers.values(), worded):
        values = {at: reader.read(batch) for at, reader in readers.items()}
        footer.add(batch, {at: values[at] for at in values if placed[at].kind == "number"})
        for at, survey in placed.items():
            if at in values:
                survey.add_values(values[at])
            else:
                survey.add_spellings(batch.cells[at])
    footer.check(grid.problems)


def _count(cells: Cells) -> Counter[str]:
    texts, which = distinct_texts(cells)
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(which).tolist(), strict=True):
        counts[text.strip()] += count
    return counts


def _column(survey: _Survey, table: Table) -> Column | str:
    """The column, or the reason to set it aside."""
    if not survey.sample:
        return "it is empty"
    if survey.kind == "text":
        return _categorical(survey, table)
    if survey.low >= survey.high:
        return "it has one value"
    if survey.kind == "date":
        days = EPOCH + timedelta(survey.low), EPOCH + timedelta(survey.high)
        return Column(bounds=days, from_data=True)
    if math.isinf(survey.high - survey.low):
        return "its range is too wide to compute with"
    return Column(bounds=(survey.low, survey.high), unit=survey.unit, from_data=True)


def _categorical(survey: _Survey, table: Table) -> Column | str:
    # Among words "none" is an answer, and so is "-" beside "+".
    answers = {"none", "-"} if "+" in survey.spellings else {"none"}
    missing = (USUAL_MISSING - answers) | set(map(category_key, table.missing))
    commonest: dict[str, str] = {}
    counts = Counter[str]()
    for text, count in survey.spellings.most_common():
        if (key := category_key(text)) not in missing:
            counts[commonest.setdefault(key, text)] += count
    if len(counts) < 2:
        return "it has one value"
    if reason := kinds.reason_against_categories(survey.name, counts):
        return reason
    categories: list[Spelling] = [commonest[key] for key in sorted(commonest)]
    return Column(categories=tuple(categories), from_data=True)
