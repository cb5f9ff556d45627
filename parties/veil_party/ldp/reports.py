"""The file of reports: CSV with a row for each person, and the plan's mark in every row.

A randomised response is the answer's name. A unary encoding is JSON text such as `[0,1,0,1]`.
"""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from veil_core.arrays import Bools, Ints
from veil_core.columns import category_key
from veil_core.errors import InputError
from veil_party.ldp.mechanisms import Unary
from veil_party.ldp.questions import PLAN_COLUMN, Question, plan_mark
from veil_party.tables.arrow import Cells, distinct_texts, from_numbers, from_texts
from veil_party.tables.grid import Batch, Grid
from veil_party.tables.layout import Expected
from veil_party.tables.opening import open_table
from veil_party.tables.problems import quoted
from veil_party.tables.settings import AS_FOUND
from veil_party.tables.writing import FORMULA

BITS_AT_ONCE = 2**23
FROM_RANDOMIZE = "give files that `ldp randomize` wrote from this study"


class Tally(NamedTuple):
    named: list[Ints]  # how often each answer of each question is named
    reports: int
    checksums: list[int]  # of each question's reports, however the file was saved


def write_reports(path: Path, questions: Sequence[Question], answers: Sequence[Ints]) -> None:
    """Randomise each question's answers, and write the reports."""
    names = [*(_as_text(question.name) for question in questions), PLAN_COLUMN]
    schema = pa.schema([(name, pa.string()) for name in names])
    mark = from_texts([plan_mark(questions)])
    step = BITS_AT_ONCE // sum(question.mechanism.size for question in questions)
    with path.open("wb") as file, arrow_csv.CSVWriter(file, schema) as writer:
        for start in range(0, len(answers[0]), step):
            cells = [
                _report_cells(question, numbers[start : start + step])
                for question, numbers in zip(questions, answers, strict=True)
            ]
            marks = mark.take(from_numbers(np.zeros(len(cells[0]), np.int8)))
            writer.write_table(pa.Table.from_arrays([*cells, marks], names))


def tally(path: Path, questions: Sequence[Question]) -> Tally:
    names = [*(_as_text(question.name) for question in questions), PLAN_COLUMN]
    named = [np.zeros(question.mechanism.size, np.int64) for question in questions]
    reports, checksums = 0, [0] * len(questions)
    with open_table(path, Expected(names), AS_FOUND) as grid:
        found = [grid.find(name, FROM_RANDOMIZE) for name in names]
        grid.problems.raise_any()
        *positions, marks = (position for position in found if position is not None)
        for batch in grid.batches([*positions, marks]):
            plans = set(map(category_key, distinct_texts(batch.cells[marks])[0]))
            if PLAN_COLUMN in plans:
                raise InputError(f"{path}: repeats its header; give the joined files one by one")
            if plans != {plan_mark(questions)}:
                raise InputError(
                    f"{path}: column {PLAN_COLUMN} shows reports made with another ε, other "
                    f"columns or other categories; {FROM_RANDOMIZE}"
                )
            for index, (question, position) in enumerate(zip(questions, positions, strict=True)):
                counts, read = _tally_column(grid, batch, position, question)
                named[index] += counts
                checksums[index] = zlib.crc32(read.tobytes(), checksums[index])
            reports += len(batch.rows)
    return Tally(list(named), reports, checksums)


def parse_bits(texts: Sequence[str], size: int) -> tuple[Ints, Bools]:
    """JSON lists of `size` bits as a table, and which of the texts really are such lists."""
    blank = _bit_characters(np.zeros((1, size), np.uint8))[0]
    tight = (text.replace(" ", "").encode() for text in texts)
    fitted = b"".join(text if len(text) == len(blank) else bytes(len(blank)) for text in tight)
    marks = np.frombuffer(fitted, np.uint8).reshape(-1, len(blank)) ^ blank
    bits = marks[:, 1::2]
    return bits, (bits <= 1).all(axis=1) & ~marks[:, ::2].any(axis=1)


def _bit_characters(bits: Ints) -> Ints:
    characters = np.full((len(bits), 2 * bits.shape[1] + 1), ord(","), np.uint8)
    characters[:, 0], characters[:, 1::2], characters[:, -1] = ord("["), bits + ord("0"), ord("]")
    return characters


def _report_cells(question: Question, numbers: Ints) -> Cells:
    reports = question.mechanism.randomize(numbers)
    if not isinstance(question.mechanism, Unary):
        return from_texts(list(map(_as_text, question.answers))).take(from_numbers(reports))
    characters = _bit_characters(reports)
    offsets = np.arange(len(reports) + 1, dtype=np.int32) * np.int32(characters.shape[1])
    return pa.StringArray.from_buffers(len(reports), *map(pa.py_buffer, (offsets, characters)))


def _tally_column(grid: Grid, batch: Batch, position: int, question: Question) -> tuple[Ints, Ints]:
    """How often each answer is named, and each row's report."""
    texts, which = distinct_texts(batch.cells[position])
    counts, size = np.bincount(which), question.mechanism.size
    if isinstance(question.mechanism, Unary):
        read, valid = parse_bits(texts, size)
        named: Ints = np.einsum("r,ra->a", counts, read)
    else:
        number_of = {
            category_key(spelling): number
            for number, answer in enumerate(question.answers)
            for spelling in (answer, _as_text(answer))
        }
        read = np.array([number_of.get(category_key(text), -1) for text in texts])
        valid = read >= 0
        named = np.bincount(read[valid], counts[valid], size).astype(np.int64)
    if not valid.all():
        bad = np.flatnonzero(~valid[which])
        place = f"{batch.place(bad[0])}, column {quoted(question.name)}"
        message = f"{place}: is not a report of this column; {FROM_RANDOMIZE}"
        grid.problems.add(message, question.name, len(bad))
    return named, read[which]


def _as_text(text: str) -> str:
    return re.sub(FORMULA, r"'\1", text)
