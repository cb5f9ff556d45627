"""What randomised reports tell a collector: counts with intervals, as text, CSV and a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from veil_core.errors import InputError
from veil_party.ldp.questions import Question
from veil_party.ldp.reports import tally
from veil_party.tables.problems import printable
from veilcluster.report.charts import bar_chart
from veilcluster.report.page import csv_text, render

COUNTS, PAGE = "counts.csv", "histogram.html"
ERRORS_FOR_95_PERCENT = 1.959964
LONGEST_BAR = 30
# Files with fewer reports than this can be equal by chance.
FEWEST_TO_BE_COPIES = 100


class Count(NamedTuple):
    category: str
    estimate: float  # unbiased, so it can be negative
    standard_error: float
    low: float
    high: float


@dataclass(frozen=True)
class Histogram:
    question: Question
    reports: int
    counts: list[Count]


def estimate(paths: Sequence[Path], questions: Sequence[Question]) -> list[Histogram]:
    tallies = [tally(path, questions) for path in paths]
    for (first, one), (second, other) in combinations(zip(paths, tallies, strict=True), 2):
        is_copy = one.reports >= FEWEST_TO_BE_COPIES and one.checksums == other.checksums
        if is_copy or first.samefile(second):
            raise InputError(f"{second}: holds the same reports as {first}; give them once")
    reports = sum(each.reports for each in tallies)
    histograms = []
    for index, question in enumerate(questions):
        named = np.sum([each.named[index] for each in tallies], axis=0)
        counts, errors = question.mechanism.estimate(named, reports)
        ends = (counts + np.outer([-1, 1], ERRORS_FOR_95_PERCENT * errors)).clip(0, reports)
        rows = zip(question.answers, counts.tolist(), errors.tolist(), *ends.tolist(), strict=True)
        histograms.append(Histogram(question, reports, [Count(*row) for row in rows]))
    return histograms


def describe(histogram: Histogram) -> str:
    names = [printable(count.category) for count in histogram.counts]
    width, tallest = max(map(len, names)), max(1, *(count.estimate for count in histogram.counts))
    question = histogram.question
    lines = [
        f"{printable(question.name)}: {histogram.reports:,} reports, {question.method}",
        f"  {'':<{width}}{'count':>11}{'95% interval':>24}",
    ]
    for name, count in zip(names, histogram.counts, strict=True):
        interval = f"{count.low:,.0f} to {count.high:,.0f}"
        bar = "#" * round(LONGEST_BAR * count.estimate / tallest)
        lines.append(f"  {name:<{width}}{count.estimate:>z11,.0f}{interval:>24}  {bar}".rstrip())
    return "\n".join(lines)


def write_results(folder: Path, name: str, epsilon: float, histograms: list[Histogram]) -> None:
    header = ["column", "category", "count", "standard_error", "low", "high"]
    rows = [
        [histogram.question.name, category, *(round(figure, 2) for figure in figures)]
        for histogram in histograms
        for category, *figures in histogram.counts
    ]
    (folder / COUNTS).write_text(csv_text(header, rows), encoding="utf-8", newline="")
    charts = [
        bar_chart(
            {count.category: count.estimate for count in histogram.counts},
            "People",
            {count.category: (count.low, count.high) for count in histogram.counts},
        )
        for histogram in histograms
    ]
    page = render("histogram.html", name=name, epsilon=epsilon, columns=histograms, charts=charts)
    (folder / PAGE).write_text(page, encoding="utf-8")
