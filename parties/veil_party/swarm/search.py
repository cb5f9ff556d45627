"""A binary particle swarm. Each particle is a whole mask of yes-or-no choices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Bools, Floats

Loss = Callable[[Bools], Floats]  # one loss for each row of masks

PARTICLES = 20
ITERATIONS = 100
PATIENCE = 15  # iterations without a gain before the search stops


@dataclass(frozen=True)
class Search:
    best: Bools
    progress: tuple[float, ...]


def search(loss: Loss, start: Bools, rng: np.random.Generator) -> Search:
    """The best mask seen. One particle begins at `start`, and the others at random."""
    bits = len(start)
    positions = rng.random((PARTICLES, bits)) < 0.5
    positions[0] = start
    own_best, own_loss = positions.copy(), loss(positions)
    progress = [float(own_loss.min())]
    while len(progress) <= ITERATIONS:
        # Each bit follows the particle's best or the swarm's, and about one bit a move flips.
        follows_swarm = rng.random(positions.shape) < 0.7
        positions = np.where(follows_swarm, own_best[own_loss.argmin()], own_best)
        positions ^= rng.random(positions.shape) < 1 / bits
        losses = loss(positions)
        better = losses < own_loss
        own_best[better], own_loss[better] = positions[better], losses[better]
        progress.append(float(own_loss.min()))
        if len(progress) > PATIENCE and progress[-1] == progress[-1 - PATIENCE]:
            break
    return Search(own_best[own_loss.argmin()], tuple(progress))
