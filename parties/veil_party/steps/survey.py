"""Step 2, first half: how many rows there are, where they lie and how far they spread."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from veil_core.arrays import Floats
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.gate.queries import ColumnSums, Count, Frame, LogDistances, gap_marks
from veil_party.steps.lloyd import measure_cells

SIZE_SHARE = 0.01
MEAN_PRIOR = 0.14  # the variance of a coordinate's mean across typical tables
TYPICAL_SPREAD = 0.4  # of the reach
NARROWEST_SPREAD = 1e-3  # of the reach
MOST_RECENTRINGS = 3


@dataclass(frozen=True)
class Survey:
    rows: float
    rows_noise: float
    site_rows: Mapping[str, float]
    mean: Floats
    present: Floats  # for each coordinate, the share of rows that have it
    scales: Floats
    spread: float


def take_survey(study: Study, budget: Budget) -> Survey:
    size = budget.ask("size", Count(), SIZE_SHARE)
    rows = max(size.sums.item(), size.noise, 1.0)
    site_rows = {name: count.item() for name, count in size.by_site.items()}

    mean, present, error = _first_mean(study, budget, rows)
    reach = study.encoding.reach
    spread = _spread(budget, rows, mean, TYPICAL_SPREAD * reach, NARROWEST_SPREAD * reach, reach)
    found = Survey(rows, size.noise, site_rows, mean, present, np.ones(len(mean)), spread)

    # Generous bounds make the first mean noisy beside the spread. Clipping closer mends that.
    for _ in range(MOST_RECENTRINGS):
        if error < 0.3 * found.spread:
            break
        before = found.spread
        found, error = _recentre(study, budget, found)
        if found.spread > 0.85 * before:
            break
    return found


def _first_mean(study: Study, budget: Budget, rows: float) -> tuple[Floats, Floats, float]:
    encoding = study.encoding
    signal = rows / budget.noise(1)
    share = 0.1 * np.clip(math.sqrt(30 * encoding.reach / signal), 0.15, 3.5)
    answer = budget.ask("centre", ColumnSums(), share)
    sums, marks = np.split(answer.sums[0] * encoding.reach, [encoding.width])
    noise = answer.noise * encoding.reach
    missing = np.where(marks > 3 * noise, marks / gap_marks(encoding), 0)
    present = np.clip(1 - missing / rows, 0.05, 1)[encoding.owners]

    low, high = encoding.box
    expected = np.where(low < 0, 0, high / np.bincount(encoding.owners)[encoding.owners])
    prior, variance = MEAN_PRIOR * high**2, (noise / (rows * present)) ** 2
    trust = prior / (prior + variance)
    mean = expected + trust * (sums / (rows * present) - expected)
    return np.clip(mean, low, high), present, math.sqrt((trust * variance).sum())


def _spread(
    budget: Budget, rows: float, mean: Floats, guess: float, shortest: float, longest: float
) -> float:
    share = 0.03 * np.clip(100 * budget.noise(1) / rows, 0.1, 1)
    query = LogDistances(frame=Frame(origin=mean), shortest=shortest, longest=longest)
    answer = budget.ask("centre", query, share)
    half_range = math.log(longest / shortest) / 2
    seen = math.log(shortest) + (np.clip(answer.sums.item() / rows, -1, 1) + 1) * half_range
    trust = 0.5**2 / (0.5**2 + (half_range * answer.noise / rows) ** 2)
    # A geometric mean of distances runs about a tenth under their plain mean.
    return math.exp(trust * (seen + 0.1) + (1 - trust) * math.log(guess))


def _recentre(study: Study, budget: Budget, found: Survey) -> tuple[Survey, float]:
    width, radius = len(found.mean), 1.1 * found.spread
    needed = (5 * math.sqrt(width) * budget.noise(1) / found.rows) ** 2
    share = float(np.clip(needed, 0.01, 0.08))
    frame, here = Frame(origin=found.mean), np.zeros((1, width))
    cell = measure_cells(budget, "centre", share, frame, here, radius, 0.0, 0.0)
    noise = cell.sum_noise / found.rows
    prior = found.spread**2 / width / 2
    move = cell.sums[0] / (found.rows * found.present) * prior / (prior + noise**2)
    mean = np.clip(found.mean + move, *study.encoding.box)
    spread = _spread(budget, found.rows, mean, found.spread, found.spread / 8, 2 * found.spread)
    return replace(found, mean=mean, spread=spread), max(
        noise * math.sqrt(width), float(np.linalg.norm(move)) / 2
    )
