"""The literature's genetic and swarm baselines. They minimise fitness, and often fail to hide."""

import math
from collections.abc import Callable

import numpy as np

from veil_core.arrays import Ints
from veil_core.errors import InputError
from veil_party.hiding.problem import NOTHING, USE_ITEMS, Problem, fitness, score
from veil_party.hiding.tracking import track

# Small, as these baselines are usually run; they are here for comparison and are not tuned.
POPULATION, GENERATIONS = 10, 10
PARTICLES, FLIGHTS = 5, 15
OVERSHOOT = 4  # how many times the least possible number of deletions a solution may hold

NULL = -1  # a place in a particle that deletes nothing
Fitness = Callable[[Ints], float]


def sga2dt(problem: Problem, rng: np.random.Generator) -> Ints:
    """The simple genetic algorithm, which mines the transactions again for every chromosome."""
    return _evolve(problem, lambda deleted: score(problem, problem.without(deleted)).fitness, rng)


def pga2dt(problem: Problem, rng: np.random.Generator) -> Ints:
    """The same, judging chromosomes by the pre-large itemsets instead."""
    return _evolve(problem, _pre_large_fitness(problem, _genes(problem)), rng)


def cpga2dt(problem: Problem, rng: np.random.Generator) -> Ints:
    """The compact variant: one probability for each candidate stands for the population."""
    genes = _genes(problem)
    judge = _pre_large_fitness(problem, genes)
    chances = np.full(len(problem.candidates), 0.5)
    winners = []
    for _ in range(POPULATION * GENERATIONS // 2):
        rivals = [
            rng.choice(len(chances), genes, replace=False, p=chances / chances.sum())
            for _ in range(2)
        ]
        winner, loser = sorted(rivals, key=judge)
        chances[winner] += 1 / POPULATION
        chances[loser] -= 1 / POPULATION
        chances = chances.clip(1 / POPULATION**2, 1)  # above 0, so that a full draw stays possible
        winners.append(winner)
    return min(winners, key=judge)


def pso2dt(problem: Problem, rng: np.random.Generator) -> Ints:
    """A discrete particle swarm, whose velocities are sets of candidates."""
    certain, pool, size = _swarm_space(problem)
    judge_rows = _pre_large_fitness(problem, len(certain) + size)

    def rows(particle: Ints) -> Ints:
        return np.union1d(certain, particle[particle != NULL])

    def judge(particle: Ints) -> float:
        return judge_rows(rows(particle))

    def fly(particle: Ints, own_best: Ints, leader: Ints) -> Ints:
        pull = rng.permutation(np.setdiff1d(np.union1d(own_best, leader), particle))[:size]
        filling = rng.permutation(np.append(particle, NULL))[: size - len(pull)]
        return np.concatenate([pull, filling])

    choices = np.append(pool, NULL)
    particles = [rng.choice(choices, size, replace=False) for _ in range(PARTICLES)]
    bests = particles
    for _ in range(FLIGHTS):
        leader = min(particles, key=judge)
        particles = [fly(*pair, leader) for pair in zip(particles, bests, strict=True)]
        bests = [min(pair, key=judge) for pair in zip(bests, particles, strict=True)]
    return rows(min(bests, key=judge))


def _swarm_space(problem: Problem) -> tuple[Ints, Ints, int]:
    """The candidates that go for certain, those that a particle draws from, and its size."""
    needed, held = _least_deletions(problem), problem.holds.sum(axis=1)
    with_all = held == len(problem.sensitive)
    if with_all.sum() >= needed:
        return NOTHING, np.flatnonzero(with_all), needed
    size = OVERSHOOT * (needed - int(with_all.sum()))
    with_most = np.flatnonzero(~with_all & (2 * held > len(problem.sensitive)))
    if len(with_most) > size:
        return np.flatnonzero(with_all), with_most, size
    return NOTHING, np.arange(len(held)), min(size, len(held), problem.rows - 1)


def _evolve(problem: Problem, judge: Fitness, rng: np.random.Generator) -> Ints:
    genes, candidates = _genes(problem), len(problem.candidates)

    def judged(chromosome: Ints) -> tuple[float, Ints]:
        return judge(np.unique(chromosome)), chromosome

    def random() -> Ints:
        return rng.choice(candidates, genes, replace=False)

    population = [judged(random()) for _ in range(POPULATION)]
    for _ in range(GENERATIONS):
        survivors = sorted(population, key=lambda pair: pair[0])[: POPULATION // 2]
        children = []
        for _, parent in survivors:
            cut = rng.integers(genes)
            child = np.concatenate([parent[:cut], random()[cut:]])
            child[rng.integers(genes)] = rng.integers(candidates)
            children.append(judged(child))
        population = survivors + children
    return np.unique(min(population, key=lambda pair: pair[0])[1])


def _least_deletions(problem: Problem) -> int:
    """What the commonest sensitive itemset needs. The literature calls it the maximum."""
    if problem.supports.max() == problem.rows:
        raise InputError(f"a sensitive itemset is in every transaction; {USE_ITEMS}")
    slack = int(problem.supports.max()) - problem.min_support * problem.rows
    return math.floor(slack / (1 - problem.min_support)) + 1


def _genes(problem: Problem) -> int:
    wanted = OVERSHOOT * (_least_deletions(problem) + 1)
    return min(wanted, len(problem.candidates), problem.rows - 1)


def _pre_large_fitness(problem: Problem, budget: int) -> Fitness:
    tracked = track(problem, budget, with_doomed=True)

    def judge(deleted: Ints) -> float:
        failures = int(np.count_nonzero(problem.excess(deleted)))
        return fitness(failures, tracked.side_effects(problem, deleted))

    return judge
