"""A binary particle swarm. Each particle is a whole mask of yes-or-no choices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Bools, Floats

Loss = Callable[[Bools], Floats]  # one loss for each row of masks; infinite where not allowed

PARTICLES = 20
ITERATIONS = 100
PATIENCE = 12  # iterations without a gain before a search stops
SOCIAL_PULL = 0.8  # the chance that a bit follows the swarm's best and not the particle's own
TOLERANCE = 0.1  # a loss this much above another is seriously worse


@dataclass(frozen=True)
class Search:
    best: Bools
    progress: tuple[float, ...]  # the least loss after each iteration

    @property
    def loss(self) -> float:
        return self.progress[-1]

    def then(self, later: "Search") -> "Search":
        progress = self.progress + tuple(min(self.loss, each) for each in later.progress)
        return Search(later.best if later.loss < self.loss else self.best, progress)


def search(loss: Loss, start: Bools, rng: np.random.Generator, patience: int = PATIENCE) -> Search:
    """The best mask seen. One particle begins at `start`, and the others at random."""
    bits = len(start)
    particles, turns = np.arange(PARTICLES), rng.permutation(bits)
    # Each particle has its own density, or all would begin with about half of their bits set.
    own_best = rng.random((PARTICLES, bits)) < rng.random((PARTICLES, 1))
    own_best[0] = start
    own_loss = loss(own_best)
    progress = [float(own_loss.min())]
    while len(progress) <= ITERATIONS:
        follows_swarm = rng.random(own_best.shape) < SOCIAL_PULL
        positions = np.where(follows_swarm, own_best[own_loss.argmin()], own_best)
        # Each particle flips one bit. They take the bits in turn, so that none is overlooked.
        positions[particles, turns[(particles + PARTICLES * len(progress)) % bits]] ^= True
        losses = loss(positions)
        better = losses < own_loss
        own_best[better], own_loss[better] = positions[better], losses[better]
        progress.append(float(own_loss.min()))
        if len(progress) > patience and progress[-1] == progress[-1 - patience]:
            break
    return Search(own_best[own_loss.argmin()], tuple(progress))


def seriously_worse(loss: float, best: float) -> bool:
    return loss > best + TOLERANCE * abs(best)
