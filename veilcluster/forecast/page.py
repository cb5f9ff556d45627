"""A forecast as a page, a table to download and a few lines for the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from veil_core.study import Study
from veilcluster.forecast.trials import MOST_ROWS, USABLE, Curve
from veilcluster.outputs import REPORT
from veilcluster.report.charts import Series, line_chart
from veilcluster.report.page import csv_text, render


def write_forecast(
    folder: Path, study: Study, sizes: Sequence[int], stand_in: str, curves: list[Curve]
) -> None:
    series = [
        Series(c.name, c.epsilons, c.medians, c.scores.min(axis=1), c.scores.max(axis=1))
        for c in curves
    ]
    chart = line_chart(
        series,
        "ε",
        "Adjusted Rand index",
        log_x=True,
        y_range=(0, 1),
        mark=(study.privacy.epsilon, "the study's ε"),
    )
    page = render(
        "forecast.html",
        study=study,
        sizes=sizes,
        stand_in=stand_in,
        curves=curves,
        chart=chart,
        answer=_answer(study, curves[0]),
        usable=USABLE,
        most_rows=MOST_ROWS,
    )
    (folder / REPORT).write_text(page, encoding="utf-8")
    rows = (
        (curve.masking, curve.honest_parties, curve.epsilons[place], run + 1, float(score))
        for curve in curves
        for (place, run), score in np.ndenumerate(curve.scores)
    )
    header = ("masking", "honest_parties", "epsilon", "run", "adjusted_rand")
    (folder / "forecast.csv").write_text(csv_text(header, rows), encoding="utf-8", newline="")


def summary(study: Study, curves: list[Curve]) -> Iterator[str]:
    yield f"{'Adjusted Rand index at ε =':27}" + "".join(f"{e:7g}" for e in curves[0].epsilons)
    for curve in curves:
        yield f"  {curve.name:25}" + "".join(f"{median:z7.2f}" for median in curve.medians)
    yield _answer(study, curves[0])


def _answer(study: Study, own: Curve) -> str:
    epsilon = study.privacy.epsilon
    score = own.medians[own.epsilons.index(epsilon)]
    reach = f"from ε = {own.enough:g} on" if own.enough else "at no ε that was tried"
    return (
        f"As it stands ({own.name}, ε = {epsilon:g}), the study scores {score:z.2f} on the "
        f"stand-in. It keeps to {USABLE:g} or more {reach}."
    )
