"""What a study costs, held exactly, and what that means as (ε, δ)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from opendp.combinators import make_zCDP_to_approxDP
from opendp.domains import atom_domain
from opendp.measurements import make_gaussian
from opendp.metrics import absolute_distance
from opendp.mod import enable_features

from veil_core.errors import InputError
from veil_core.study import Neighbours, Privacy, Study

enable_features("contrib")

# Under `rows`, the part of ε that buys the basis.
# Against a tenth, a fifth gained 0.05 of adjusted Rand index at ε = 4 and lost 0.01 at ε = 16.
BASIS_PART_OF_ROWS = Fraction(1, 5)
# In a vertical study, the part that buys centres and tables. The reports get the rest.
GAUSSIAN_PART_OF_VERTICAL = Fraction(1, 3)


def exact(number: float) -> Fraction:
    """The decimal that a person wrote, so that three times 0.1 is 0.3."""
    if not 0 < number < math.inf:
        raise InputError(f"a privacy parameter must be positive and finite, not {number}")
    return Fraction(str(number))


@dataclass(frozen=True)
class Cost:
    """Gaussian releases add up as zCDP's ρ, and Laplace or randomised-response ones as pure ε."""

    rho: Fraction = Fraction(0)
    pure_epsilon: Fraction = Fraction(0)
    neighbours: Neighbours = "add_remove"
    honest_parties: int = 1
    noise: bool = True  # without noise there is no guarantee, and so nothing to add up

    def __post_init__(self) -> None:
        if min(self.rho, self.pure_epsilon) < 0:
            raise InputError("a privacy cost cannot be negative")

    def epsilon(self, delta: float) -> Fraction:
        return Fraction(epsilon_of(self.rho, delta)) + self.pure_epsilon


def combined(costs: Sequence[Cost]) -> Cost:
    """The total, under the one neighbour rule for which all the parts still promise something.

    Replacing a person is removing one and adding another: twice the ε, and four times the ρ.
    """
    replacing = any(cost.neighbours == "replace" for cost in costs)
    rho = pure_epsilon = Fraction(0)
    for cost in costs:
        people = 2 if replacing and cost.neighbours == "add_remove" else 1
        rho += people**2 * cost.rho
        pure_epsilon += people * cost.pure_epsilon
    return Cost(rho, pure_epsilon, "replace" if replacing else "add_remove")


def cost_of(study: Study) -> Cost:
    """What one party is charged."""
    return _cost(study.privacy, study.neighbours, len(study.holdings))


@cache
def _cost(privacy: Privacy, neighbours: Neighbours, holders: int) -> Cost:
    if not privacy.noise:
        return Cost(neighbours=neighbours, noise=False)
    epsilon = exact(privacy.epsilon)
    if holders:  # of a vertical study's columns; they know the same people, so their costs add up
        gaussian = epsilon * GAUSSIAN_PART_OF_VERTICAL
        rho = rho_for(gaussian, privacy.delta)
        return Cost(rho / holders, (epsilon - gaussian) / holders, neighbours)
    pure = epsilon * (1 - BASIS_PART_OF_ROWS) if privacy.masking == "rows" else Fraction(0)
    rho = rho_for(epsilon - pure, privacy.delta)
    return Cost(rho, pure, neighbours, privacy.honest_parties)


def epsilon_of(rho: Fraction, delta: float) -> float:
    """OpenDP's conversion (Canonne, Kamath and Steinke 2020), rounded up."""
    if rho == 0:
        return 0.0
    unit_noise = make_gaussian(atom_domain(T="i64"), absolute_distance(T="f64"), scale=1.0)
    shift = math.sqrt(2 * rho) * (1 + 1e-15)  # unit noise hides a shift of √(2ρ) at cost ρ
    return float(make_zCDP_to_approxDP(unit_noise).map(shift).epsilon(delta))


@cache
def rho_for(epsilon: Fraction, delta: float) -> Fraction:
    """A ρ that implies (ε, δ), within a ten-thousandth of the largest one."""
    log = -math.log(delta)
    enough = Fraction(
        (math.sqrt(log + epsilon) - math.sqrt(log)) ** 2 / 2
    )  # half Bun and Steinke's
    too_much = 2 * enough
    while epsilon_of(too_much, delta) <= epsilon:
        enough, too_much = too_much, 2 * too_much
    for _ in range(14):
        middle = (enough + too_much) / 2
        if epsilon_of(middle, delta) <= epsilon:
            enough = middle
        else:
            too_much = middle
    return enough
