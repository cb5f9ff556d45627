"""Randomised response and optimised unary encoding, on category numbers 0 to size - 1.

Every chance is rounded towards more noise, and is drawn by comparing 64-bit integers. So for any
two answers, a report's probabilities differ by a factor of at most e^ε.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import ClassVar

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.errors import InputError
from veil_party.gate.noise import lie_chance, random_words, randomised_response

WORDS = 2**64
CELLS_AT_ONCE = 2**16  # a block and its random bytes stay in the cache


@dataclass(frozen=True)
class Mechanism(ABC):
    size: int
    epsilon: float | Fraction

    name: ClassVar[str]

    def __post_init__(self) -> None:
        if self.size < 2:
            raise InputError("randomising needs at least two categories")
        is_number = isinstance(self.epsilon, Real) and not isinstance(self.epsilon, bool)
        if not (is_number and 0 < self.epsilon < math.inf):
            raise InputError(f"ε must be a positive, finite number, not {self.epsilon!r}")
        if self.p <= self.q:
            raise InputError(f"at ε = {float(self.epsilon):g} reports are pure noise; raise it")

    @property
    @abstractmethod
    def p(self) -> Fraction:
        """The chance that a report names the true category."""

    @property
    @abstractmethod
    def q(self) -> Fraction:
        """The chance that a report names a given other category."""

    @abstractmethod
    def randomize(self, answers: Ints) -> Ints: ...

    def estimate(self, named: Ints, reports: int) -> tuple[Floats, Floats]:
        """Unbiased counts and their standard errors, from how often each category was named."""
        counts = (named - reports * float(self.q)) / float(self.p - self.q)
        return counts, self.standard_error(counts.clip(0, reports), reports)

    def standard_error(self, counts: Floats, reports: int) -> Floats:
        p, q = self.p, self.q
        variance = counts * float(p * (1 - p)) + (reports - counts) * float(q * (1 - q))
        return np.sqrt(variance) / float(p - q)

    def _check(self, answers: Ints) -> None:
        if len(answers) and not 0 <= answers.min() <= answers.max() < self.size:
            raise ValueError("an answer is not the number of a category")


class Response(Mechanism):
    """A report is one category (Warner 1965, for any number of categories)."""

    name = "randomised response"

    @property
    def p(self) -> Fraction:
        return 1 - (self.size - 1) * self.q

    @property
    def q(self) -> Fraction:
        return lie_chance(self.size, self.epsilon) / self.size

    def randomize(self, answers: Ints) -> Ints:
        self._check(answers)
        reports = answers.astype(np.int64)
        for start in range(0, len(reports), CELLS_AT_ONCE):
            block = reports[start : start + CELLS_AT_ONCE]
            block[:] = randomised_response(block, self.size, self.epsilon)
        return reports


class Unary(Mechanism):
    """A report is a bit for each category (Wang, Blocki, Li and Jha 2017)."""

    name = "unary encoding"

    @property
    def p(self) -> Fraction:
        return Fraction(1, 2)

    @property
    def q(self) -> Fraction:
        """1 / (e^ε + 1), as for randomised response on one bit."""
        return Fraction(math.ceil(lie_chance(2, self.epsilon) / 2 * WORDS), WORDS)

    def randomize(self, answers: Ints) -> Ints:
        self._check(answers)
        reports = np.empty((len(answers), self.size), np.uint8)
        first_byte, rest = divmod(int(self.q * WORDS), WORDS >> 8)
        step = max(CELLS_AT_ONCE // self.size, 1)
        for start in range(0, len(answers), step):
            bits = reports[start : start + step].reshape(-1)
            draws = random_words(len(bits) // 8 + 1).view(np.uint8)[: len(bits)]
            # A word's first byte decides unless it ties; only then is the rest drawn.
            np.less(draws, first_byte, out=bits.view(bool))
            ties = np.flatnonzero(draws == first_byte)
            bits[ties] = random_words(len(ties)) >> np.uint64(8) < rest
            true = np.arange(0, len(bits), self.size) + answers[start : start + step].astype(int)
            bits[true] = draws[true] & 1
        return reports


def better_mechanism(size: int, epsilon: float | Fraction) -> Mechanism:
    """The one whose estimate of a rare category varies less."""
    is_small = (size - 2) * math.exp(-epsilon) < 3
    return Response(size, epsilon) if is_small else Unary(size, epsilon)
