"""Step 4 for `groups` and `joint`: grow noisy groups by stepping, pruning and splitting."""

import math
from dataclasses import dataclass, replace

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Cloud
from veil_core.kmeans import kmeans
from veil_party.budget import Budget
from veil_party.estimation.estimates import effective_rank
from veil_party.messages import Basis
from veil_party.steps.lloyd import RMS_PER_SPREAD, Groups, Step, Stepper, Stride

GROWING = Stride(
    radius=0.8, count_weight=0.72, distance_weight=0.42, drift=0.62, memory=0.62, size_firmness=2
)
# One more round for each time the signal in a cluster grows by this factor over the least.
SIGNAL_PER_ROUND, LEAST_SIGNAL = 1.5, 2.5
MOST_ROUNDS = 8
LATER_ROUNDS_POWER = 0.22  # later rounds get a little more
GROUP_SIGNAL = 2.05  # a group's size over the noise in its sums
GROUPS_PER_CLUSTER, SPARE_GROUPS = 4, 20
# Finer groups tell nearly tied partitions apart, but each sum's noise takes time to draw.
MOST_FINE_GROUPS, MOST_FINE_SUMS = 120, 2000
KEEPING_MARGIN = 0.6  # in deviations of a count's noise
SMALLEST_PART = 0.6  # of a planned group
SPLIT_DISTANCE = 0.43  # in spreads
SPLIT_NARROWING = 0.8  # of what parts of an even mass would narrow by
SPLIT_SPREAD_POWER = 1.4  # a wide group splits before a tight one of its size
# The first prototypes lie this much nearer the mean than a Gaussian's would: the axes are noisy.
FIRST_CAUTION = 0.83
IMAGINED_ROWS, IMAGINED_PER_GROUP = 150, 3


@dataclass(frozen=True)
class Plan:
    """How finely some rows can be grouped with sums of a given noise."""

    k: int
    rounds: int
    group_size: float
    groups: int


def plan_growth(variances: Floats, rows: float, k: int, noise: float, most: int) -> Plan:
    """`noise` is that of one round with the whole share, and `most` limits the rounds."""
    rank = effective_rank(variances)
    rounds = min(rounds_for(rows / noise / k / math.sqrt(rank) / LEAST_SIGNAL), most)
    size = max(GROUP_SIGNAL * noise * math.sqrt(rounds * (1 + rank)), 1)
    fewest = min(k, max(2, 3 * rows / size))  # short of k, groups a third of the size still pay
    enough = GROUPS_PER_CLUSTER * k + SPARE_GROUPS
    finer = min(math.sqrt(enough * rows / size), MOST_FINE_GROUPS, MOST_FINE_SUMS / len(variances))
    return Plan(k, rounds, size, int(np.clip(rows / size, fewest, max(enough, finer))))


def rounds_for(signal: float) -> int:
    return int(np.clip(round(math.log(max(signal, 1), SIGNAL_PER_ROUND)), 1, MOST_ROUNDS))


def grow_groups(
    budget: Budget,
    share: float,
    basis: Basis,
    rows: float,
    k: int,
    site: int,
    rng: np.random.Generator,
) -> Cloud:
    """Spend `share` on groups for about `rows` rows: one site's, or with `site` -1 everyone's."""
    plan = plan_growth(basis.variances, rows, k, budget.noise(share), MOST_ROUNDS)
    count = plan.groups if plan.rounds == 1 else max(min(k, plan.groups), plan.groups // 2)
    stepper = Stepper(budget, "masking", basis.frame, basis.variances)
    last = grow(stepper, first_groups(basis.variances, rows, count, rng), plan, share, rng)
    return last.cloud(last.worth_keeping(k, KEEPING_MARGIN), site)


def grow(
    stepper: Stepper, start: Groups, plan: Plan, share: float, rng: np.random.Generator
) -> Step:
    weights = np.arange(1, plan.rounds + 1) ** LATER_ROUNDS_POWER
    first, *later = share * weights / weights.sum()
    step = stepper.step(start, GROWING, first)
    for step_share in later:
        groups = step.groups[step.worth_keeping(plan.k, KEEPING_MARGIN)]
        groups = replace(groups, sizes=groups.sizes * step.groups.sizes.sum() / groups.sizes.sum())
        step = stepper.step(split(groups, plan, stepper.variances, rng), GROWING, step_share)
    return step


def first_groups(variances: Floats, rows: float, count: int, rng: np.random.Generator) -> Groups:
    """The groups that a Gaussian with these variances would have."""
    shape = max(IMAGINED_ROWS, IMAGINED_PER_GROUP * count), len(variances)
    half = rng.normal(size=shape) * np.sqrt(variances)
    fit = kmeans(np.vstack([half, -half]), count, rng, restarts=1)
    # With few imagined rows to a group, they lie nearer to it than real ones will.
    least = math.sqrt(variances.sum()) / count ** (1 / len(variances)) / 4
    spread = max(math.sqrt(fit.cost / fit.weights.sum()), least) * FIRST_CAUTION / RMS_PER_SPREAD
    shares = (fit.weights / fit.weights.sum() + 1 / count) / 2
    points = fit.centres * FIRST_CAUTION
    return Groups(points, rows * shares, np.full(count, spread), np.zeros(points.shape))


def split(groups: Groups, plan: Plan, variances: Floats, rng: np.random.Generator) -> Groups:
    """As many groups as the plan allows."""
    parts = np.ones(len(groups), int)
    needs = groups.sizes * groups.spreads**SPLIT_SPREAD_POWER
    most_parts = groups.sizes // (SMALLEST_PART * plan.group_size)
    for _ in range(plan.groups - len(groups)):
        open_needs = needs / parts * (parts < most_parts)
        if not open_needs.any():
            break
        parts[open_needs.argmax()] += 1
    return divided(groups, parts, variances, rng)


def divided(groups: Groups, parts: Ints, variances: Floats, rng: np.random.Generator) -> Groups:
    """Each group as so many parts around its point, which lie mostly along the strong axes."""
    parents, firsts = np.repeat(np.arange(len(groups)), parts), np.cumsum(parts) - parts
    whole, siblings, deviations = groups[parents], parts[parents], np.sqrt(variances)

    def family_mean(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, firsts)[parents] / siblings[:, None])

    away = rng.normal(size=whole.points.shape) * np.sqrt(deviations)
    away -= family_mean(away)
    lengths = np.sqrt(family_mean(away**2).sum(axis=1))
    away *= (SPLIT_DISTANCE * whole.spreads / np.where(siblings > 1, lengths, 1))[:, None]
    narrowing = siblings ** (-SPLIT_NARROWING / max(effective_rank(deviations), 2))
    return Groups(
        whole.points + away, whole.sizes / siblings, whole.spreads * narrowing, whole.doubts
    )
