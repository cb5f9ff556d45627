"""`forecast`: see what ε buys before any site is asked."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from veilcluster.commands.options import Out
from veilcluster.preparation.options import DateFormat, DecimalMark, Sheet, table_format


def register(app: typer.Typer) -> None:
    app.command()(forecast)


def forecast(
    study_file: Annotated[Path, Argument(metavar="STUDY")],
    sizes: Annotated[
        str, Option(metavar="N,N,...", help="Each site's rows, roughly: 5200,3100,850.")
    ],
    table: Annotated[
        Path | None,
        Option(metavar="FILE", help="A public table like the sites'. [default: invented rows]"),
    ] = None,
    k: Annotated[
        int | None,
        Option(
            "-k", min=2, help="Clusters in the stand-in. [default: a table's best, or the middle]"
        ),
    ] = None,
    separation: Annotated[
        float,
        Option(min=0, max=100, help="Standard deviations between the nearest invented clusters."),
    ] = 5,
    runs: Annotated[int, Option(min=1, max=100, help="Runs for each masking and ε.")] = 3,
    decimal: DecimalMark = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    out: Out = None,
) -> None:
    """Plot expected agreement against ε for each masking, on a stand-in table. Spends nothing."""
    import numpy as np

    from veil_core.errors import InputError
    from veil_core.study import read_study
    from veil_party.tables import read_encoded
    from veilcluster import outputs, terminal
    from veilcluster.forecast import page, trials
    from veilcluster.forecast.stand_in import invent_rows

    study, given = read_study(study_file), trials.parse_sizes(sizes)
    tried = trials.scaled_down(given)
    possible = [each for each in study.clustering.ks if 2 <= each <= sum(tried)]
    if not possible:
        raise InputError(f"{study_file}: a forecast needs a k from 2 up to the rows in --sizes")
    if k and k not in possible:
        raise InputError(f"-k {k}: must be one of the study's, and no more than the sites' rows")
    if table:
        reading, layout = table_format(decimal, date_format, sheet), study.table
        layout = layout.model_copy(update={"id": None})  # a public table has none
        rows = read_encoded(table, study.encoding, layout, format=reading).features
        k = k or trials.best_k(study, rows, possible)
        stand_in = f"rows drawn from the {len(rows):,} of {table.name}, taken as {k} clusters"
    else:
        k, rng = k or possible[(len(possible) - 1) // 2], np.random.default_rng(study.seed)
        rows = invent_rows(study.encoding, sum(tried), k, separation, rng)
        stand_in = (
            f"invented rows in {k} equal clusters, the nearest two {separation:g} standard "
            "deviations apart"
        )
    with (
        outputs.chosen_folder(out) as out,
        terminal.progress() as progress,
        outputs.new_results(out, "forecast") as draft,
    ):
        curves = trials.forecast(study, rows, k, tried, runs, progress)
        page.write_forecast(draft, study, given, stand_in, k, curves)
    print(*page.summary(study, k, curves), f"Report: {out / outputs.REPORT}", sep="\n")
