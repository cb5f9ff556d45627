"""`simulate` and `demo`: rehearse a study on one machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from veilcluster.commands.options import Out
from veilcluster.preparation.options import DateFormat, DecimalMark, Sheet, table_format

if TYPE_CHECKING:
    from veilcluster.rehearsal.planning import Options


def register(app: typer.Typer) -> None:
    app.command()(demo)
    app.command()(simulate)


def demo(
    table: Annotated[Literal["cohort", "breast-cancer"], Argument()] = "cohort", out: Out = None
) -> None:
    """Cluster an example across three parties, and write a report."""
    import tempfile

    from veilcluster.rehearsal import cohorts

    write_tables = cohorts.cohort if table == "cohort" else cohorts.breast_cancer
    with tempfile.TemporaryDirectory() as folder:
        _rehearse(*write_tables(Path(folder)), out)


def simulate(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="One for each party, or one to deal out.")
    ],
    study: Annotated[
        Path | None, Option(metavar="FILE", help="Without one, bounds come from the tables.")
    ] = None,
    k: Annotated[
        str | None, Option("-k", metavar="K", help="Number of clusters, or a range such as 2-8.")
    ] = None,
    parties: Annotated[
        int | None, Option(metavar="N", help="Deal one table to this many. [default: 3]")
    ] = None,
    epsilon: Annotated[
        float | None, Option(metavar="E", help="Privacy budget. [default: 1]")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Known classes, to score against.")
    ] = None,
    id: Annotated[str | None, Option(metavar="COLUMN", help="Identifies a person.")] = None,
    masking: Annotated[
        Literal["groups", "joint", "rows"] | None,
        Option(help="What leaves a site. [default: groups]"),
    ] = None,
    no_noise: Annotated[
        bool, Option("--no-noise", help="With --masking rows: the shift alone, with no guarantee.")
    ] = False,
    honest_parties: Annotated[
        int | None, Option(metavar="T", help="Parties trusted to add their noise. [default: 1]")
    ] = None,
    vertical: Annotated[
        bool, Option("--vertical", help="Parties hold different columns, joined on --id.")
    ] = False,
    compare: Annotated[bool, Option(help="Score the result against the originals.")] = True,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    out: Out = None,
) -> None:
    """Rehearse a study on tables that you hold, with a process for each role."""
    from veilcluster.rehearsal.planning import Options

    options = Options(
        study=study,
        k=k,
        parties=parties,
        epsilon=epsilon,
        label=label,
        id=id,
        masking=masking,
        noise=False if no_noise else None,
        honest_parties=honest_parties,
        vertical=vertical,
        compare=compare,
        reading=table_format(decimal, date_format, sheet),
    )
    _rehearse(tables, options, out)


def _rehearse(tables: list[Path], options: "Options", out: Path | None) -> None:
    from veilcluster import terminal
    from veilcluster.outputs import chosen_folder
    from veilcluster.rehearsal.planning import plan
    from veilcluster.rehearsal.simulation import simulate

    study, set_aside = plan(tables, options)
    for column, reason in set_aside.items():
        terminal.note(f"Set aside `{column}`: {reason}")
    with chosen_folder(out) as out, terminal.progress() as progress:
        rehearsal = simulate(study, tables, options, out, progress)
    terminal.summarise(rehearsal.study, rehearsal.findings, rehearsal.comparison, out)
