"""What a data manager sees before a study: every problem, or the shares missing and clipped."""

from pathlib import Path

from rich.console import Console
from rich.table import Table

from veil_core.columns import Column
from veil_core.errors import InputError
from veil_core.settings import read_settings
from veil_core.study import Study, read_study
from veil_party.ldp.questions import LocalStudy, read_questions
from veil_party.ldp.release import read_answers
from veil_party.site.site_file import read_site
from veil_party.tables import ColumnSource, SiteTable, TableFormat, read_table
from veil_party.tables.problems import printable, quoted
from veilcluster.preparation.suspicions import percent, suspicions


def check_table(
    study_path: Path, path: Path | None, site_path: Path | None, format: TableFormat
) -> None:
    """Print the table's figures, and raise what would stop a party. Give a table or a site."""
    is_local = "clustering" not in read_settings(LocalStudy, study_path).model_fields_set
    study, questions = read_questions(study_path) if is_local else (read_study(study_path), [])
    sources, problems = {}, []
    if site_path is not None:
        site = read_site(site_path)
        path, sources = path or site.table, site.columns
        format = site.reading.overridden_by(format)
        try:
            (site.policy.check_contents if is_local else site.policy.check)(study)
        except InputError as refusal:
            problems.append(f"{site_path}: {refusal}")
        study = study.at(site.name)
    elif study.is_vertical:
        raise InputError(f"{study_path}: each site holds other columns; say which with --site")
    assert path is not None
    try:
        table = read_table(path, study, sources, format, quote_cells=True)
        if is_local:
            read_answers(path, study, questions, sources, format)
    except InputError as error:
        problems.append(str(error))
    else:
        _print_figures(path, study, table, sources)
    if problems:
        raise InputError("\n".join(problems))
    if any(column.from_data for column in study.columns.values()):
        print("Note: a party refuses this study until its `from_data` marks are deleted.")
    if is_local:
        print("Note: the study has no [clustering], so it serves `ldp randomize` alone.")
    print(f"The table fits study {quoted(study.name)}. Keep these exact figures at your site.")


def _print_figures(
    path: Path, study: Study, table: SiteTable, sources: dict[str, ColumnSource]
) -> None:
    figures = Table("Column", "Kind", box=None, pad_edge=False)
    figures.columns[0].overflow = "fold"
    figures.add_column("Missing", justify="right")
    figures.add_column("Clipped", justify="right")
    for name, missing in table.missing.items():
        column = study.columns[name]
        clipped = percent(table.clipped[name]) if column.bounds else ""
        figures.add_row(printable(name), _kind(column), percent(missing), clipped)
    repeats = f", after leaving out {table.repeated:,} with a repeated id" if table.repeated else ""
    print(f"{path}: {len(table.row_numbers):,} rows{repeats}\n", flush=True)
    Console(markup=False, emoji=False, highlight=False).print(figures)
    print()
    for warning in suspicions(study.columns, table, sources):
        print(f"Warning: {warning}")


def _kind(column: Column) -> str:
    return f"{column.kind}, outcome" if column.role == "outcome" else column.kind
