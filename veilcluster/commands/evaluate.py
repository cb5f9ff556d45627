"""`evaluate`: the published experiments."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from veilcluster.commands.options import Out
from veilcluster.preparation.options import DateFormat, DecimalMark, Sheet, table_format


def register(app: typer.Typer) -> None:
    app.command()(evaluate)


def evaluate(
    tables: Annotated[
        list[Path] | None,
        Argument(metavar="[TABLE]...", help="Your own tables, to go beside scikit-learn's."),
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The known classes in your tables.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer repeats and smaller tables.")] = False,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    out: Out = None,
) -> None:
    """Reproduce the experiments of the PCA and swarm methods, as a report and CSV files."""
    from veil_coordinator.on_ray.engine import ray_engine
    from veilcluster import outputs
    from veilcluster.experiments import evaluation, plan

    own = evaluation.own_tables(tables or [], label, table_format(decimal, date_format, sheet))
    with (
        outputs.chosen_folder(out) as out,
        outputs.new_results(out, "evaluation") as draft,
        ray_engine() as engine,
    ):
        evaluation.evaluate(plan.QUICK if quick else plan.FULL, own, engine, draft)
    print(f"Report: {out / outputs.REPORT}")
