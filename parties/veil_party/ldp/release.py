"""Releasing a site's table as randomised reports: check, charge, then write."""

import secrets
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from veil_core.arrays import Ints
from veil_core.errors import InputError
from veil_core.files import replacing
from veil_core.study import Study
from veil_party.gate.accounting import Cost, exact
from veil_party.gate.noise import permutation
from veil_party.ldp.questions import Question
from veil_party.ldp.reports import write_reports
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import Site
from veil_party.tables import TableFormat, check_sources, read_columns
from veil_party.tables.problems import quoted
from veil_party.tables.scanning import Sources


def release(site: Site, study: Study, questions: Sequence[Question], out: Path) -> tuple[int, Cost]:
    """Write the reports. Return their number, and all that the site's ledger now holds."""
    if out.exists() or out.resolve() == site.ledger.resolve():
        raise InputError(
            f"{out}: exists, and `ldp randomize` replaces nothing; choose another name"
        )
    site.policy.check_contents(study)  # the study's masking and δ play no part here
    answers = read_answers(site.table, study, questions, site.columns, site.reading)
    cost = Cost(pure_epsilon=exact(study.privacy.epsilon), neighbours="replace")
    # Every run draws new noise, so unlike a resumed study it never matches an earlier charge.
    run, name = secrets.token_hex(32), f"{study.name} (ldp)"
    with closing(Ledger(site.ledger)) as ledger, replacing(out) as draft:
        ledger.charge(run, name, cost, site.policy.total_epsilon, site.policy.delta)
        write_reports(draft, questions, answers)
        return len(answers[0]), ledger.total()


def read_answers(
    path: Path, study: Study, questions: Sequence[Question], sources: Sources, format: TableFormat
) -> list[Ints]:
    """In random order: an export is often sorted by the very thing that is to be protected."""
    columns = {question.name: question.column for question in questions}
    check_sources(sources, study.columns, study.table)
    reading = format.model_copy(update={"row_by_row": True})
    table = read_columns(path, columns, study.table, sources, reading)
    if table.doubtful_line and table.ids is None:
        raise InputError(
            f"{path}: line {table.doubtful_line} is blank, and may be a person who gave no answer; "
            "write NA in the cells of such people, and delete the other blank rows"
        )
    order, answers = permutation(len(table.values)), []
    for question, values in zip(questions, table.values.T, strict=True):
        numbers = question.numbers(values)
        if len(gaps := np.flatnonzero(numbers < 0)):
            raise InputError(
                f"{path}: row {table.row_numbers[gaps[0]]}, column {quoted(question.name)}: "
                f"the value is missing ({len(gaps):,} in all); fill it in, or give the study's "
                'column `missing = [""]`, which makes "missing" an answer like any other'
            )
        answers.append(numbers[order])
    return answers
