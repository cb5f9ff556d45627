"""One noisy Lloyd step: what growing groups, refining and training the map have in common."""

from dataclasses import dataclass, fields

import numpy as np

from veil_core.arrays import Bools, Floats, Ints
from veil_core.findings import Cloud, Slot
from veil_party.budget import Answer, Budget
from veil_party.estimation.estimates import (
    effective_rank,
    left_by_clipping,
    likely_counts,
    trust_in,
)
from veil_party.gate.loops import LOG_RANGE
from veil_party.gate.queries import CellOffsets, Frame, side_weight

# Clipping trades bias for noise, so a radius grows with its cell's signal. Radii are in spreads.
RADIUS_POWER = 0.4
LEAST_RADIUS, MOST_RADIUS = 0.63, 8.0
NARROWEST_SPREAD = 1e-9
# How far the log of a spread strays from its forecast: in all cells together, and in one alone.
SHARED_STRAY, OWN_STRAY = 0.25, 0.4
# A cell is adrift if its clipped offsets add up to this much of their greatest length, and stand
# out from the noise by this many deviations. Its spread should then grow, and stray more.
ADRIFT_ALIGNMENT, ADRIFT_MARGIN = 0.7, 2.5
ADRIFT_GROWTH, ADRIFT_STRAY = 0.6, 0.8
# A prototype's move divides between the components more evenly than the rows' variance does.
MOVE_POWER = 0.63
# This much of a point's doubt holds however little the other points move, as a small cell's must.
FIRM_DOUBT = 0.8
RMS_PER_SPREAD = 1.1  # the root mean square of distances, over their geometric mean


@dataclass(frozen=True)
class Groups:
    """What is believed about the rows in some cells."""

    points: Floats
    sizes: Floats
    spreads: Floats  # the geometric mean of the rows' distances from their point
    doubts: Floats  # the variance of the error in each coordinate of each point

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, chosen: Ints | Bools) -> "Groups":
        return Groups(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def mean_square_spread(self) -> float:
        return float(np.average(self.spreads**2, weights=self.sizes))


@dataclass(frozen=True)
class Stride:
    """What a step measures most closely, and how much it expects to change."""

    radius: float  # in spreads, for a cell whose signal equals the noise
    count_weight: float
    distance_weight: float
    drift: float  # the expected squared move, in squared spreads
    memory: float  # how much of a point's doubt is still there to be mended
    size_firmness: float
    move_power: float = MOVE_POWER


@dataclass(frozen=True)
class Step:
    """The groups after a step, and the raw figures behind them."""

    groups: Groups
    counts: Floats
    count_noise: float
    noise: Floats  # in each coordinate of each cell's mean, before any shrinking

    def __getitem__(self, chosen: Ints) -> "Step":
        return Step(self.groups[chosen], self.counts[chosen], self.count_noise, self.noise[chosen])

    def worth_keeping(self, at_least: int, margin: float) -> Bools:
        """The cells whose count is `margin` deviations of the noise, or else the fullest."""
        enough = np.sort(self.counts)[-min(at_least, len(self.counts))]
        return np.asarray(self.counts >= min(margin * self.count_noise, enough))

    def cloud(self, kept: Bools, site: int) -> Cloud:
        groups = self.groups[kept]
        return Cloud(
            points=groups.points,
            weights=groups.sizes,
            noise=self.noise[kept],
            spreads=groups.spreads * RMS_PER_SPREAD,
            sites=np.full(len(groups), site),
        )


@dataclass(frozen=True)
class Stepper:
    """Steps in one frame, along whose axes the rows have these variances."""

    budget: Budget
    slot: Slot
    frame: Frame
    variances: Floats
    origin_doubt: float = 0.0  # of the frame's origin as the mean; all points share its error
    pursuing: bool = False  # whether points chase rows that lie far off; strong noise misleads them

    def step(self, groups: Groups, stride: Stride, share: float) -> Step:
        query = self.query(groups, stride, self.budget.noise(share))
        return self.read(groups, stride, query, self.budget.ask(self.slot, query, share))

    def query(self, groups: Groups, stride: Stride, noise: float) -> CellOffsets:
        width = len(self.variances)
        signals = groups.sizes / noise / np.sqrt(width)
        radii = np.clip(stride.radius * signals**RADIUS_POWER, LEAST_RADIUS, MOST_RADIUS)
        return CellOffsets(
            frame=self.frame,
            prototypes=groups.points,
            radii=radii * groups.spreads,
            spreads=groups.spreads,
            count_weight=side_weight(stride.count_weight, width),
            distance_weight=side_weight(stride.distance_weight, width),
        )

    def read(self, before: Groups, stride: Stride, query: CellOffsets, answer: Answer) -> Step:
        """Weigh an answer against what was believed before."""
        sums, noise = answer.sums * query.length, answer.noise * query.length
        counts, count_noise = sums[:, -2] / query.count_weight, noise / query.count_weight
        sizes = likely_counts(counts, count_noise, before.sizes, stride.size_firmness)

        per_log = LOG_RANGE / query.distance_weight / sizes
        adrift = _adrift(sums[:, :-2], sizes, noise) & self.pursuing
        growth = _log_growth(sums[:, -1] * per_log, noise * per_log, adrift)
        spreads = before.spreads * np.exp(growth)

        per_move = query.radii / sizes / left_by_clipping(query.radii, spreads)
        moves, move_noise = sums[:, :-2] * per_move[:, None], noise * per_move
        drifts = stride.drift * np.outer(spreads**2, move_shares(self.variances, stride.move_power))
        variances = move_noise[:, None] ** 2
        priors = stride.memory * before.doubts + drifts
        shared = _shared_move(moves, priors + variances, self.origin_doubt / 2)
        firm = FIRM_DOUBT * stride.memory * before.doubts
        trust = trust_in(moves - shared, variances, priors - firm, firm)
        moves = shared + trust * (moves - shared)

        spreads = _after_moving(spreads, moves)
        groups = Groups(before.points + moves, sizes, spreads, trust * variances)
        return Step(groups, counts, count_noise, move_noise)


def joined(first: Groups, second: Groups) -> Groups:
    names = [field.name for field in fields(Groups)]
    return Groups(*(np.concatenate([getattr(first, n), getattr(second, n)]) for n in names))


def move_shares(variances: Floats, power: float = MOVE_POWER) -> Floats:
    shares = variances**power
    return np.asarray(shares / shares.sum())


def within_shares(variances: Floats, square_spread: float) -> Floats:
    """How a cell's spread divides between the components: cells cut the strongest ones first."""
    rising = np.sort(variances)
    below = np.cumsum(rising) - rising
    level = ((square_spread - below) / np.arange(len(rising), 0, -1)).max()
    within = np.minimum(variances, level)
    return np.asarray(within / within.sum())


def within_rank(variances: Floats, groups: Groups) -> float:
    return effective_rank(within_shares(variances, groups.mean_square_spread))


def _shared_move(moves: Floats, variances: Floats, prior: float) -> Floats:
    if not prior:
        return np.zeros(moves.shape[1])
    errors = 1 / (1 / variances).sum(axis=0, keepdims=True)
    seen = (moves / variances).sum(axis=0) * errors
    return np.asarray(seen * trust_in(seen, errors, np.full(seen.shape, prior)))


def _adrift(offsets: Floats, sizes: Floats, noise: float) -> Bools:
    """The cells whose rows clearly all lie to one side, and so perhaps far beyond the radius."""
    width = offsets.shape[1]
    squares = (offsets**2).sum(axis=1) - width * noise**2
    clear = squares > ADRIFT_MARGIN * np.sqrt(2 * width) * noise**2
    return np.asarray(clear & (squares > (ADRIFT_ALIGNMENT * sizes) ** 2))


def _log_growth(seen: Floats, noise: Floats, adrift: Bools) -> Floats:
    """Each cell's change in log spread, drawn towards the change that all cells share."""
    strays = np.where(adrift, ADRIFT_STRAY, OWN_STRAY) ** 2
    precisions = 1 / (noise**2 + strays)
    shared = precisions @ seen / (precisions.sum() + SHARED_STRAY**-2)
    expected = shared + ADRIFT_GROWTH * adrift
    growth = expected + strays * precisions * (seen - expected)
    return np.asarray(np.clip(growth, -LOG_RANGE, LOG_RANGE))


def _after_moving(spreads: Floats, moves: Floats) -> Floats:
    """Rows lie closer to their mean than to the prototype, but a noisy move gains less."""
    squares = np.maximum(spreads**2 - 2 / 3 * (moves**2).sum(axis=1), spreads**2 / 3)
    return np.asarray(np.maximum(np.sqrt(squares), NARROWEST_SPREAD))
