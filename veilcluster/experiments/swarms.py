"""How often a swarm finds the best mask: the published update rule against ours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from veil_core.arrays import Bools, Floats
from veil_core.study import Study
from veil_party.swarm.figures import Figures
from veil_party.swarm.search import ITERATIONS, PARTICLES, Loss
from veil_party.swarm.selection import clustering_loss, search_mode

PULL = 2.0  # c1 and c2 of the published rule
CHUNK = 2**15
RIVALS = 3  # masks of columns for which the reference tries every mask of components


@dataclass(frozen=True)
class Problem:
    """A table's figures, drawn from a seed, and the pipeline's fitness for this masking."""

    columns: int
    masking: Literal["groups", "rows"]
    seed: int
    trials: int


@dataclass(frozen=True)
class Trial:
    rule: str
    masking: str
    columns: int
    problem: int
    found_best: bool
    masks_tried: int
    last_flips: float  # the share of bits that changed in the last move


def run(problem: Problem) -> list[Trial]:
    rng = np.random.default_rng([problem.seed, problem.columns])
    study, figures = draw_figures(problem, rng)
    loss, bits = clustering_loss(study, figures), 2 * problem.columns
    least = least_loss(loss, problem.columns)
    trials = []
    for _ in range(problem.trials):
        published, ours = _Watched(loss), _Watched(loss)
        published_search(published, bits, rng)
        search_mode(study, figures, "DIKDP", ours, rng.random(bits) < 0.5, rng)
        for rule, seen in (("published", published), ("ours", ours)):
            outcome = seen.least <= least + 1e-12, len(seen.masks), seen.last_flips
            trials.append(Trial(rule, problem.masking, problem.columns, problem.seed, *outcome))
    return trials


def draw_figures(problem: Problem, rng: np.random.Generator) -> tuple[Study, Figures]:
    """Correlated columns of unequal spread and importance, under noise that forces a choice."""
    width = problem.columns
    loadings = rng.normal(size=(width, 4)) * rng.lognormal(0, 0.7, (width, 1))
    variances, axes = np.linalg.eigh(loadings @ loadings.T + np.diag(rng.lognormal(0, 1, width)))
    importance = rng.lognormal(0, 1, width).tolist()
    study = Study.model_validate(
        {
            "name": "swarm",
            "privacy": {"masking": problem.masking, "epsilon": float(rng.choice([4, 8, 16]))},
            "clustering": {"k": 4},
            "columns": {
                f"x{index}": {"bounds": (-1, 1), "importance": weight}
                for index, weight in enumerate(importance)
            },
        }
    )
    rows = float(rng.choice([500, 2000, 8000]))
    return study, Figures(axes[:, ::-1], variances[::-1] / variances.mean() / 10, rows, 10.0)


def least_loss(loss: Loss, width: int) -> float:
    """Brute force: every mask of columns with every number of leading components.

    Then every mask of components, for the best few masks of columns and for all the columns.
    """
    subsets = (np.arange(1, 2**width)[:, None] >> np.arange(width) & 1).astype(bool)

    def least_by_columns(columns: Bools, components: Bools) -> Floats:
        step, found = max(1, CHUNK // len(components)), []
        for part in np.split(columns, range(step, len(columns), step)):
            pairs = np.repeat(part, len(components), axis=0), np.tile(components, (len(part), 1))
            found.append(loss(np.hstack(pairs)).reshape(len(part), -1).min(axis=1))
        return np.concatenate(found)

    rivals = least_by_columns(subsets, np.tri(width, dtype=bool)).argsort()[:RIVALS]
    return float(least_by_columns(subsets[[*rivals, -1]], subsets).min())


def published_search(loss: Loss, bits: int, rng: np.random.Generator) -> Bools:
    """The published rule, on positions and velocities of ±1. Returns the best mask seen."""
    position, velocity = rng.choice([-1, 1], (2, PARTICLES, bits))
    own_best, own_loss = position.copy(), loss(position > 0)
    for _ in range(ITERATIONS):
        own_pull, social_pull = PULL * rng.random((2, PARTICLES, bits))
        swarm_best = own_best[own_loss.argmin()]
        drive = velocity + own_pull * (own_best - position) + social_pull * (swarm_best - position)
        velocity = np.where(drive == 0, 1, np.sign(drive).astype(int) * position)
        position = position * velocity
        losses = loss(position > 0)
        better = losses < own_loss
        own_best[better], own_loss[better] = position[better], losses[better]
    return np.asarray(own_best[own_loss.argmin()] > 0)


class _Watched:
    """A loss that remembers what it was asked."""

    def __init__(self, loss: Loss) -> None:
        self.least = np.inf
        self.masks: set[bytes] = set()
        self._loss = loss
        self._moves: list[Bools] = []

    def __call__(self, masks: Bools) -> Floats:
        losses = self._loss(masks)
        self.least = min(self.least, float(losses.min()))
        self.masks.update(mask.tobytes() for mask in masks)
        if len(masks) == PARTICLES:
            self._moves = [*self._moves[-1:], masks]
        return losses

    @property
    def last_flips(self) -> float:
        return float(np.mean(self._moves[0] != self._moves[-1]))
