"""A forecast as a page, a table to download and a few lines for the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from veil_core.study import Study
from veilcluster.forecast.trials import MOST_ROWS, USABLE, Curve
from veilcluster.outputs import REPORT
from veilcluster.report.charts import Series, line_chart
from veilcluster.report.page import csv_text, render


def write_forecast(
    folder: Path, study: Study, sizes: Sequence[int], stand_in: str, k: int, curves: list[Curve]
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
        answer=_answer(study, k, curves[0]),
        usable=USABLE,
        most_rows=MOST_ROWS,
    )
    (folder / REPORT).write_text(page, encoding="utf-8")
    rows = (
        (curve.masking, curve.honest_parties, epsilon, run, float(score), int(found))
        for curve in curves
        for epsilon, scores, ks in zip(curve.epsilons, curve.scores, curve.ks, strict=True)
        for run, (score, found) in enumerate(zip(scores, ks, strict=True), start=1)
    )
    header = ("masking", "honest_parties", "epsilon", "run", "adjusted_rand", "k")
    (folder / "forecast.csv").write_text(csv_text(header, rows), encoding="utf-8", newline="")


def summary(study: Study, k: int, curves: list[Curve]) -> Iterator[str]:
    yield f"{'Adjusted Rand index at ε =':27}" + "".join(f"{e:7g}" for e in curves[0].epsilons)
    for curve in curves:
        yield f"  {curve.name:25}" + "".join(f"{median:z7.2f}" for median in curve.medians)
    yield _answer(study, k, curves[0])


def _answer(study: Study, k: int, own: Curve) -> str:
    epsilon = study.privacy.epsilon
    place = own.epsilons.index(epsilon)
    score, missed = own.medians[place], [found for found in own.ks[place] if found != k]
    reach = f"from ε = {own.enough:g} on" if own.enough else "at no ε that was tried"
    answer = (
        f"As it stands ({own.name}, ε = {epsilon:g}), the study scores {score:z.2f} on the "
        f"stand-in. It keeps to {USABLE:g} or more {reach}."
    )
    if missed:
        answer += (
            f" In {len(missed)} of {len(own.ks[place])} runs it chose k = "
            f"{' or '.join(map(str, sorted(set(missed))))} in place of {k}, which lowers the score."
        )
    return answer
