"""The evaluation's report, and each experiment's figures as CSV."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from veilcluster.experiments import iris, plan, projection, secrecy, swarms
from veilcluster.outputs import REPORT
from veilcluster.report.charts import Series, bar_chart, line_chart
from veilcluster.report.page import csv_text, render

FILES = {
    projection.Indices: "projection.csv",
    secrecy.Secrecy: "secrecy.csv",
    iris.Accuracy: "iris.csv",
    swarms.Trial: "swarm.csv",
}
CLUSTERINGS = {
    "kmeans_original": "K-means, originals",
    "som_original": "SOM, originals",
    "kmeans_projected": "K-means, projected",
    "som_projected": "SOM, projected",
}


def write_page(folder: Path, preset: plan.Preset, results: Sequence[plan.Result]) -> None:
    frames = []
    for kind, name in FILES.items():
        frame = pd.DataFrame([asdict(result) for result in results if isinstance(result, kind)])
        text = csv_text(list(frame.columns), frame.itertuples(index=False))
        (folder / name).write_text(text, encoding="utf-8", newline="")
        frames.append(frame)
    indices, secrecies, accuracies, trials = frames
    page = render(
        "evaluation.html",
        preset=preset,
        plan=plan,
        files=FILES.values(),
        projection=_projection(indices),
        secrecy=_secrecy(secrecies),
        iris=_iris(accuracies),
        swarm=_swarm(trials),
    )
    (folder / REPORT).write_text(page, encoding="utf-8")


def _projection(indices: pd.DataFrame) -> dict[str, Any]:
    def chart(varied: str) -> Markup:
        means = indices[indices["series"] == varied].groupby(varied).mean(numeric_only=True)
        lines = [Series(name, means.index, means[key]) for key, name in CLUSTERINGS.items()]
        lowest = min(0.9, float(means[list(CLUSTERINGS)].to_numpy().min()))
        return line_chart(lines, varied.title(), "Rand index", log_x=True, y_range=(lowest, 1))

    return {
        "clusterings": CLUSTERINGS,
        "by_columns": chart("columns"),
        "by_rows": chart("rows"),
        "tables": _means(indices[indices["series"] == "table"], "table"),
    }


def _secrecy(secrecies: pd.DataFrame) -> dict[str, Any]:
    def summary(frame: pd.DataFrame) -> list[dict[Any, Any]]:
        # Sec follows the square of the shifting factor, so its mean would be its largest draw.
        medians = frame.groupby("method")["sec"].transform("median")
        return _means(frame.assign(sec=medians), "method")

    def chart(key: str, label: str) -> Markup:
        return bar_chart({row["method"]: max(row[key], 0) for row in overall}, label)

    overall = summary(secrecies)
    return {
        "overall": overall,
        "by_table": {name: summary(part) for name, part in secrecies.groupby("table", sort=False)},
        "kept": chart("adjusted_rand", "Adjusted Rand index against the originals"),
        "recovered": chart("recovered_with_known_rows", "Share of the variance recovered"),
        "known_rows": secrecy.KNOWN_ROWS,
    }


def _iris(accuracies: pd.DataFrame) -> dict[str, Any]:
    choices = dict(list(accuracies.groupby("choice", sort=False)))
    lines = [Series(str(name), part["epsilon"], part["accuracy"]) for name, part in choices.items()]
    return {
        "chart": line_chart(lines, "ε", "Accuracy", log_x=True, y_range=(0.3, 1)),
        "choices": {name: part["accuracy"].tolist() for name, part in choices.items()},
        "swarm_keeps": choices[iris.SWARM]["columns"].tolist(),
    }


def _swarm(trials: pd.DataFrame) -> dict[str, Any]:
    trials = trials.sort_values(["masking", "columns", "rule"])
    lines = []
    for (masking, rule), part in trials.groupby(["masking", "rule"]):
        found = part.groupby("columns")["found_best"].mean()
        lines.append(Series(f"{rule}, {masking}", found.index, found))
    return {
        "chart": line_chart(lines, "Columns", "Share of trials", y_range=(0, 1)),
        "rows": _means(trials, "masking", "columns", "rule"),
    }


def _means(frame: pd.DataFrame, *keys: str) -> list[dict[Any, Any]]:
    means = frame.groupby(list(keys), sort=False).mean(numeric_only=True)
    return means.reset_index().to_dict("records")
