"""Step 2, first half: how many rows there are, where they lie and how far they spread.

Each round clips the rows' offsets from the latest mean to the latest spread. So the noise falls
from round to round, however generous the bounds are.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from veil_core.arrays import Floats
from veil_core.encoding import STANDARD_DEVIATION, Encoding
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.estimation.distances import Sighting, Spread, weigh
from veil_party.estimation.estimates import Belief, left_by_clipping, likely_counts, trust_in
from veil_party.estimation.priors import mean_prior, spread_prior
from veil_party.gate.loops import LOG_RANGE
from veil_party.gate.queries import Count, Deviations, Frame, Offsets, side_weight
from veil_party.steps.lloyd import NARROWEST_SPREAD, RMS_PER_SPREAD

SIZE_SHARES = (0.005, 0.015)  # the second only if the first count is lost in its noise
ROUND_ERROR = 0.38  # a round's noise, over the distance at which it finds the rows
LEAST_ROUND_SHARE, MOST_ROUND_PART = 0.002, 0.21
MOST_PART, MOST_ROUNDS = 0.45, 8
# While this much of the rows' distance is the mean's own error, no later step could work.
LOST_ERROR, LOST_PART = 0.6, 0.8
SETTLED_ERROR = 0.21  # of the mean, in spreads
SETTLED_DOUBT = 0.2  # the variance of the spread, over its square
COUNT_WEIGHT, DISTANCE_WEIGHT = 0.37, 0.38
LEAST_RADIUS = 0.52  # in spreads
GENEROUS_SIGNAL, RADIUS_POWER = 4.4, 0.3
GAP_MARGIN = 3.5  # in deviations of the noise
LEAST_PRESENT = 0.05

SCALING_ROUNDS, SCALING_PART = 4, 0.05
SCALING_ERROR = 0.03  # a deviation that is known this well needs no more budget
MOST_RESCALING = 8.0  # in one round


@dataclass(frozen=True)
class Survey:
    rows: float
    rows_noise: float
    site_rows: Mapping[str, float]
    mean: Floats
    present: Floats  # for each coordinate, the share of rows that have it
    scales: Floats
    spread: float  # the root mean square distance of a scaled row from the mean
    mean_error: float = 0.0  # the expected distance of the mean from the true one, scaled too


@dataclass(frozen=True)
class _Search:
    """The beliefs between two rounds. Distances are those of scaled rows."""

    count: Belief
    mean: Floats
    doubts: Floats  # the variance of each coordinate of the mean
    shared_doubt: float  # and of a shift that all numeric columns share
    shared_shift: Floats
    spread: Spread
    present: Floats
    scales: Floats
    settled: bool = False

    @property
    def rows(self) -> float:
        return _likely_rows(self.count)

    @property
    def distance(self) -> float:
        """Of the rows from `mean`."""
        return max(math.hypot(self.spread.belief.mean, self.error), NARROWEST_SPREAD)

    @property
    def frame(self) -> Frame:
        plain = (self.scales == 1).all()
        return Frame(origin=self.mean, matrix=None if plain else np.diag(self.scales))

    @property
    def error(self) -> float:
        """Of `mean`."""
        doubts = self.doubts + self.shared_doubt * self.shared_shift**2
        return math.sqrt(doubts @ self.scales**2)


def take_survey(study: Study, budget: Budget) -> Survey:
    encoding, whole = study.encoding, budget.left
    count, site_rows = _count(budget)
    ones = np.ones(encoding.width)
    shared_shift = encoding.box[1] * encoding.numeric
    search = _Search(count, *mean_prior(encoding), shared_shift, spread_prior(encoding), ones, ones)
    for _ in range(MOST_ROUNDS):
        share = _round_share(budget, search, MOST_ROUND_PART * whole)
        most = LOST_PART if search.error > LOST_ERROR * search.distance else MOST_PART
        if search.settled or budget.left - share < (1 - most) * whole:
            break
        search = _locate(encoding, budget, search, share)
    for _ in range(SCALING_ROUNDS if study.clustering.standardise else 0):
        needed = encoding.width * (budget.noise(1) / search.rows / SCALING_ERROR) ** 2
        share = min(max(needed, LEAST_ROUND_SHARE), SCALING_PART * budget.left)
        # A column that is stretched has the error of its mean stretched too.
        search = _locate(encoding, budget, _rescale(encoding, budget, search, share), share / 2)

    return Survey(
        rows=search.rows,
        rows_noise=math.sqrt(search.count.variance),
        site_rows=site_rows,
        mean=search.mean,
        present=search.present,
        scales=search.scales,
        spread=RMS_PER_SPREAD * max(search.spread.belief.mean, NARROWEST_SPREAD),
        mean_error=search.error,
    )


def generosity(signal: float) -> float:
    """By how much to widen a clipping radius: the fainter the noise, the more the bias matters."""
    return float(max(signal / GENEROUS_SIGNAL, 1) ** RADIUS_POWER)


def _count(budget: Budget) -> tuple[Belief, dict[str, float]]:
    first, second = SIZE_SHARES
    answer = budget.ask("size", Count(), first)
    count = Belief(answer.sums.item(), answer.noise**2)
    if count.mean < 3 * answer.noise:
        answer = budget.ask("size", Count(), second)
        count = count.given(answer.sums.item(), answer.noise**2)
    return count, {name: rows.item() for name, rows in answer.by_site.items()}


def _likely_rows(count: Belief) -> float:
    return max(float(likely_counts(count.mean, math.sqrt(count.variance), math.inf, 0.5)), 1.0)


def _round_share(budget: Budget, search: _Search, most: float) -> float:
    numbers = len(search.mean) + 4  # the count and the distance are each worth two coordinates
    needed = numbers * (budget.noise(1) / search.rows / ROUND_ERROR) ** 2
    return min(max(needed, LEAST_ROUND_SHARE), most)


def _locate(encoding: Encoding, budget: Budget, search: _Search, share: float) -> _Search:
    width, farthest = encoding.width, 2 * encoding.reach * search.scales.max()
    signal = search.rows / budget.noise(share) / math.sqrt(width)
    query = Offsets(
        frame=search.frame,
        radius=max(min(LEAST_RADIUS * generosity(signal) * search.distance, farthest), 1e-9),
        spread=search.distance,
        count_weight=side_weight(COUNT_WEIGHT, width),
        distance_weight=side_weight(DISTANCE_WEIGHT, width),
    )
    answer = budget.ask("centre", query, share)
    sums, noise = answer.sums[0] * query.length, answer.noise * query.length
    offsets, marks, (counted, logs) = np.split(sums, [width, -2])

    count = search.count.given(counted / query.count_weight, (noise / query.count_weight) ** 2)
    rows = _likely_rows(count)
    per_log = LOG_RANGE / query.distance_weight
    sighting = Sighting(query.radius, offsets, noise, query.spread, logs * per_log, noise * per_log)
    spread, log_per_move = weigh(sighting, search.spread, count, search.error**2)
    search = replace(search, count=count, spread=spread)

    per_row = math.exp(log_per_move.mean)
    unclipped = min(query.radius / rows / per_row, 1)
    gaps = np.where(marks > GAP_MARGIN * noise, marks / query.mark(encoding) / unclipped, 0)
    present = np.clip(1 - gaps / rows, LEAST_PRESENT, 1)[encoding.owners]
    per_move = per_row / (present * search.scales)
    # The move is only as right as the count and the allowance for clipping that scale it.
    misjudged = log_per_move.variance + 0.01 * (unclipped < 0.96)
    moved = _moved(encoding, search, offsets * per_move, noise * per_move, min(misjudged, 0.3))
    clamped = abs(sighting.logs) > 0.7 * LOG_RANGE * rows  # the rows may lie nearer or farther yet
    # A gap counts as the origin, so from afar the gaps pass for a spread.
    move = np.linalg.norm((moved.mean - search.mean) * search.scales)
    misled = clamped or (present.min() < 1 and move > spread.belief.mean)
    known = spread.belief.variance < SETTLED_DOUBT * spread.belief.mean**2 and not misled
    settled = known and moved.error < SETTLED_ERROR * moved.distance
    return replace(moved, present=present, settled=settled)


def _moved(
    encoding: Encoding, search: _Search, seen: Floats, noise: Floats, misjudged: float
) -> _Search:
    """The mean after a noisy move: first the shift that columns share, then each one's own."""
    along, variances = search.shared_shift, noise**2
    precisions = along / (search.doubts + variances)
    shared_doubt = search.shared_doubt / (1 + search.shared_doubt * precisions @ along)
    shift = float(shared_doubt * precisions @ seen)
    rest = seen - shift * along
    trust = trust_in(rest[None], variances[None], search.doubts[None])[0]
    return replace(
        search,
        mean=np.clip(search.mean + shift * along + trust * rest, *encoding.box),
        doubts=trust * variances + misjudged * np.mean((trust * rest) ** 2),
        shared_doubt=float(shared_doubt * np.mean(1 - trust) ** 2 + misjudged * shift**2),
    )


def _rescale(encoding: Encoding, budget: Budget, search: _Search, share: float) -> _Search:
    """Bring the numeric columns' mean absolute deviations nearer to the standard one."""
    signal = search.rows / budget.noise(share) / math.sqrt(encoding.width)
    radius = search.distance * min(generosity(signal), 10)
    answer = budget.ask("centre", Deviations(frame=search.frame, radius=radius), share)
    per_sum = radius / (search.rows * search.present * left_by_clipping(radius, search.distance))
    # Where noise hides a deviation, it is taken to be as large as could have been hidden.
    deviations = np.hypot(np.maximum(answer.sums[0], 0), 1.5 * answer.noise) * per_sum
    numbers, wanted = encoding.numeric, STANDARD_DEVIATION * encoding.weights
    factors = np.where(numbers, wanted / deviations, 1)
    factors = np.minimum(factors, MOST_RESCALING * factors[numbers].min(initial=1e12))
    growth = math.log(np.linalg.norm(deviations * factors) / np.linalg.norm(deviations))
    return replace(
        search, scales=search.scales * factors, spread=search.spread.changed(growth, 0.1)
    )
