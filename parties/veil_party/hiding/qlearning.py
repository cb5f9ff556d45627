"""Deep active Q-learning (Ahmed, Lin, Srivastava and Chen), trained afresh on each problem."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, softmax
from threadpoolctl import threadpool_limits

from veil_core.arrays import Floats, Ints
from veil_party.hiding.environment import Environment, State
from veil_party.hiding.network import (
    DELETE,
    KEEP,
    Adam,
    Rows,
    Weights,
    initial_weights,
    loss_and_gradients,
    q_values,
)
from veil_party.hiding.problem import Problem

CYCLES, EPISODES = 10, 100  # an episode is one state and one deletion
ACTIVE_POOL = 10
DISCOUNT = 0.5
BATCH, MEMORY = 32, 5000
LAST_EXPLORATION = 0.05


@dataclass(frozen=True)
class Episode:
    """A point of the learning curve."""

    loss: float
    reward: float  # of the network's choice; a random choice earns 0
    best_reward: float  # of the best choice on offer


class _Experience(NamedTuple):
    row: Rows
    action: int
    reward: float
    next_choice: Rows | None  # the network's choice in the next state, if the game went on


def q_learning(
    problem: Problem, budget: int, rng: np.random.Generator
) -> tuple[Ints, list[Episode]]:
    environment = Environment(problem, budget)
    weights, curve = train(environment, rng)
    return play(environment, weights, rng), curve


def play(environment: Environment, weights: Weights, rng: np.random.Generator) -> Ints:
    environment.reset()
    while state := environment.observe(rng):
        environment.delete(state.candidates[_choice(q_values(weights, state.rows))])
    return np.array(environment.deleted, np.int64)


# The matrices are small. More threads gain nothing, and on a busy machine they spin for minutes.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def train(environment: Environment, rng: np.random.Generator) -> tuple[Weights, list[Episode]]:
    weights, optimiser = initial_weights(rng), Adam()
    memory: deque[_Experience] = deque(maxlen=MEMORY)
    curve, state = [], None
    for explorations in np.geomspace(1, LAST_EXPLORATION, CYCLES * EPISODES).reshape(CYCLES, -1):
        target = weights
        for exploration in explorations:
            state = state or _first_state(environment, rng)
            q = q_values(weights, state.rows)
            chosen = int(rng.integers(len(q))) if rng.random() < exploration else _choice(q)
            environment.delete(state.candidates[chosen])
            following = environment.observe(rng)
            next_choice = None
            if following:
                next_choice = _row(following, _choice(q_values(weights, following.rows)))
            for index in dict.fromkeys([chosen, *_most_uncertain(q)]):
                row = _row(state, index)
                memory.append(_Experience(row, DELETE, state.rewards[index], next_choice))
                memory.append(_Experience(row, KEEP, 0.0, next_choice))
            batch = [memory[index] for index in rng.integers(len(memory), size=BATCH)]
            loss, gradients = _replay(weights, target, batch)
            weights = optimiser.stepped(weights, gradients)
            earned, best = float(state.rewards[_choice(q)]), float(state.rewards.max())
            curve.append(Episode(loss, earned, best))
            state = following
    return weights, curve


def _first_state(environment: Environment, rng: np.random.Generator) -> State:
    environment.reset()
    state = environment.observe(rng)
    if state is None:
        raise ValueError("there is nothing to hide")
    return state


def _choice(q: Floats) -> int:
    return int((q[:, DELETE] - q[:, KEEP]).argmax())


def _most_uncertain(q: Floats) -> list[int]:
    """The active pool: rows whose reward is looked up although they are not deleted."""
    entropy = entr(softmax(q, axis=1)).sum(axis=1)
    return list(np.argsort(-entropy)[:ACTIVE_POOL])


def _replay(weights: Weights, target: Weights, batch: list[_Experience]) -> tuple[float, Weights]:
    goes_on = np.array([step.next_choice is not None for step in batch])
    future = q_values(target, _stacked([step.next_choice or step.row for step in batch])).max(1)
    targets = np.array([step.reward for step in batch]) + DISCOUNT * goes_on * future
    actions = np.array([step.action for step in batch])
    return loss_and_gradients(weights, _stacked([step.row for step in batch]), actions, targets)


def _row(state: State, index: int) -> Rows:
    features, tokens, present = state.rows
    return Rows(features[[index]], tokens[[index]], present[[index]])


def _stacked(rows: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*rows, strict=True)))
