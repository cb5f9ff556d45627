"""`ldp randomize` and `ldp estimate`: count answers that nobody has to reveal."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from veilcluster.commands.options import SITE_FILE, Out, SiteFile, StudyFile


def register(app: typer.Typer) -> None:
    ldp = typer.Typer(
        help="Randomise each person's answers, and estimate counts from the reports.",
        no_args_is_help=True,
    )
    ldp.command()(randomize)
    ldp.command()(estimate)
    app.add_typer(ldp, name="ldp")


def randomize(
    study_file: StudyFile,
    out: Annotated[Path, Option(metavar="FILE", help="A new CSV file for the reports.")],
    site: SiteFile = SITE_FILE,
) -> None:
    """Randomise this site's table. It drops columns that the study lacks, and costs ε each time."""
    from veil_party.ldp.questions import read_questions
    from veil_party.ldp.release import release
    from veil_party.site.site_file import read_site
    from veil_party.tables.problems import printable

    (study, questions), own = read_questions(study_file), read_site(site)
    reports, spent = release(own, study, questions, out)
    for question in questions:
        print(f"{printable(question.name)}: {len(question.answers)} answers, {question.method}")
    print(f"Wrote {reports:,} reports to {out}, at ε = {study.privacy.epsilon:g} for each row.")
    total, cap = float(spent.epsilon(own.policy.delta)), own.policy.total_epsilon
    print(f"This site has now spent ε = {total:.4g} of {cap:g}.")


def estimate(
    study_file: StudyFile,
    reports: Annotated[
        list[Path], Argument(metavar="REPORTS...", help="Files from `ldp randomize`.")
    ],
    out: Out = None,
) -> None:
    """Estimate each column's counts, with intervals and a histogram. It costs no privacy."""
    from veil_party.ldp.questions import read_questions
    from veilcluster import histograms, outputs
    from veilcluster.paths import check_distinct

    study, questions = read_questions(study_file)
    with outputs.chosen_folder(out) as out:
        check_distinct(reports, [out / histograms.COUNTS, out / histograms.PAGE])
        found = histograms.estimate(reports, questions)
        with outputs.new_results(out, "ldp") as draft:
            histograms.write_results(draft, study.name, study.privacy.epsilon, found)
    print(*map(histograms.describe, found), sep="\n\n")
    print(f"\nWrote {out / histograms.COUNTS} and {out / histograms.PAGE}.")
