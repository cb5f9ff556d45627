"""All randomness that protects people. It comes from the operating system and takes no seed."""

import math
import os
from fractions import Fraction

import numpy as np
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian
from opendp.metrics import l2_distance
from opendp.mod import enable_features

from veil_core.arrays import Ints
from veil_party.gate import laplace

enable_features("contrib")

# Every scale is this much too large. That covers floating-point rounding, and the term by which a
# sum of discrete Gaussians falls short of a single one (Kairouz, Liu and Steinke 2021, theorem 1):
# from SMALLEST_SCALE up, that term is below 1e-400.
MARGIN = 1 + 1e-9
SMALLEST_SCALE = 10.0

BYTES_PER_DRAW = 16  # about what one Laplace draw reads
MOST_BYTES_AT_ONCE = 2**18


def gaussian_scale(sensitivity: int, rho: Fraction, honest_parties: int = 1) -> float:
    """The scale at which `honest_parties` draws, added up, make a sum ρ-zCDP."""
    return max(sensitivity / math.sqrt(2 * rho * honest_parties) * MARGIN, SMALLEST_SCALE)


def laplace_scale(sensitivity: int, epsilon: Fraction) -> int:
    """The least whole scale at which a release is ε-private."""
    return math.ceil(sensitivity / epsilon)


def add_gaussian(sums: Ints, scale: float) -> Ints:
    """Add independent, exact discrete Gaussian noise (Canonne, Kamath and Steinke 2020)."""
    mechanism = make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="f64"), scale)
    return np.array(mechanism(sums.ravel()), np.int64).reshape(sums.shape)


def add_laplace(cells: Ints, scale: float) -> Ints:
    """Add independent, exact discrete Laplace noise: x has probability ∝ exp(-|x| / ⌈scale⌉)."""
    if not 0 < scale <= laplace.LARGEST_SCALE:
        raise ValueError(f"a Laplace scale must be above 0 and at most {laplace.LARGEST_SCALE}")
    draws, filled, stream = np.empty(cells.size, np.int64), 0, b""
    while filled < len(draws):
        stream += os.urandom(min(BYTES_PER_DRAW * (len(draws) - filled), MOST_BYTES_AT_ONCE))
        count, used = laplace.fill(
            draws[filled:], math.ceil(scale), np.frombuffer(stream, np.uint8)
        )
        filled, stream = filled + count, stream[used:]
    return draws.reshape(cells.shape) + cells


def lie_chance(options: int, epsilon: Fraction | float) -> Fraction:
    """How often randomised response must answer blindly to be ε-private, rounded up."""
    odds = math.exp(-epsilon)
    chance = options * odds / (1 + (options - 1) * odds) * MARGIN
    words = max(math.ceil(chance * 2**64), 2**11)
    return Fraction(min(words + -words % options, 2**64), 2**64)  # equally many for each option


def randomised_response(truths: Ints, options: int, epsilon: Fraction | float) -> Ints:
    """Each truth in `range(options)` or, by `lie_chance`, any option at all (Warner 1965)."""
    last_lie = np.uint64(int(lie_chance(options, epsilon) * 2**64) - 1)
    words = random_words(len(truths))
    return np.where(words <= last_lie, (words % np.uint64(options)).astype(truths.dtype), truths)


def random_words(count: int) -> Ints:
    """Uniform 64-bit unsigned integers."""
    return np.frombuffer(os.urandom(8 * count), np.uint64)


def permutation(count: int) -> Ints:
    return np.argsort(random_words(count))
