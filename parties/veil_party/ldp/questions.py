"""A study's columns as questions: their possible answers, and the mechanism for each."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import Field

from veil_core.arrays import Floats, Ints
from veil_core.columns import EPOCH, Column, category_key
from veil_core.encoding import Encoding
from veil_core.errors import InputError
from veil_core.settings import read_settings
from veil_core.study import Clustering, Study
from veil_party.gate.accounting import exact
from veil_party.ldp.mechanisms import Mechanism, better_mechanism
from veil_party.tables.problems import quoted

FORMAT = 1
BINS = 10
MISSING = "(missing)"
PLAN_COLUMN = "ldp_plan"


class LocalStudy(Study):
    """Any study will do, and one that is only for local privacy needs no [clustering]."""

    clustering: Clustering = Field(default_factory=lambda: Clustering.model_validate({"k": 1}))


@dataclass(frozen=True)
class Question:
    name: str
    column: Column
    answers: tuple[str, ...]
    cuts: tuple[float, ...]  # between the bins of a number or a date
    mechanism: Mechanism

    @property
    def method(self) -> str:
        return f"{self.mechanism.name}, ε = {float(self.mechanism.epsilon):.4g}"

    @property
    def takes_missing(self) -> bool:
        return self.answers[-1] == MISSING

    def numbers(self, values: Floats) -> Ints:
        """The number of each value's answer. Values beyond the bounds join the outer bins."""
        numbers = values if self.column.categories else np.searchsorted(self.cuts, values, "right")
        missing = len(self.answers) - 1 if self.takes_missing else -1
        return np.where(np.isnan(values), missing, numbers).astype(np.int64)


def read_questions(path: Path) -> tuple[Study, list[Question]]:
    """The study's ε is split evenly, so it covers all of a person's answers together."""
    study = read_settings(LocalStudy, path)
    columns = study.features | study.outcomes
    epsilon = exact(study.privacy.epsilon) / len(columns)
    questions = []
    for name, column in columns.items():
        cuts = _cuts(column) if column.bounds else ()
        answers = list(map(str, column.categories or ())) or _bin_names(column, cuts)
        # Whether "missing" is an answer must be public, so it cannot depend on the table.
        if (column.missing or study.table.missing) and MISSING not in map(category_key, answers):
            answers.append(MISSING)
        if len(answers) < 2 or category_key(name) == PLAN_COLUMN:
            raise InputError(
                f"{path}: columns: {quoted(name)} cannot be randomised; it needs two categories, "
                f"and a name other than {PLAN_COLUMN}"
            )
        mechanism = better_mechanism(len(answers), epsilon)
        questions.append(Question(name, column, tuple(answers), cuts, mechanism))
    return study, questions


def plan_mark(questions: Sequence[Question]) -> str:
    """Names all that an estimate relies on. Reports read under another plan would mislead."""
    facts = sorted(
        (q.name, q.answers, q.mechanism.name, str(q.mechanism.epsilon)) for q in questions
    )
    return f"v{FORMAT}-{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:8]}"


def _cuts(column: Column) -> tuple[float, ...]:
    """Even steps on the column's scale, rounded so that a bin's name states its ends exactly."""
    encoding = Encoding({"": column})
    ends = encoding.decode(np.linspace(*encoding.box, BINS + 1))[:, 0]
    digits = 0 if column.kind == "date" else 1 - int(np.floor(np.log10(np.diff(ends).min())))
    return tuple(np.unique(ends[1:-1].round(digits) + 0.0).tolist())


def _bin_names(column: Column, cuts: Sequence[float]) -> list[str]:
    is_date = column.kind == "date"
    ends = [str(EPOCH + timedelta(cut)) if is_date else f"{cut:.15g}" for cut in cuts]
    middle = [f"[{low}, {high})" for low, high in pairwise(ends)]
    return [f"below {ends[0]}", *middle, f"from {ends[-1]}"]
