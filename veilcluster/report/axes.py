"""Where values fall on a chart, and where its ticks go."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from veil_core.arrays import Floats

WIDTH = 460
LEFT, RIGHT, TOP, BOTTOM = 54, 14, 12, 42
MOST_TICKS = 8

Range = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    label: str
    ends: Range
    pixels: Range
    ticks: tuple[float, ...]
    log: bool = False

    def at(self, values: ArrayLike) -> Floats:
        """Pixels. A value beyond either end is drawn on that end."""
        scale = np.log if self.log else np.asarray
        return np.asarray(np.interp(scale(values), scale(self.ends), self.pixels)).round(1)

    @property
    def marks(self) -> list[tuple[float, str]]:
        return [(float(self.at(tick)), f"{tick + 0.0:,.7g}") for tick in self.ticks]


def across(label: str, values: ArrayLike, log: bool = False, left: float = LEFT) -> Axis:
    return _axis(label, values, (left, WIDTH - RIGHT), log)


def upward(label: str, values: ArrayLike, height: float, log: bool = False) -> Axis:
    return _axis(label, values, (height - BOTTOM, TOP), log)


def _axis(label: str, values: ArrayLike, pixels: Range, log: bool) -> Axis:
    seen = np.unique(np.asarray(values, float))
    seen = seen[np.isfinite(seen)]
    low, high = (float(seen[0]), float(seen[-1])) if len(seen) else (1.0, 1.0)
    if log:
        few = seen if len(seen) <= MOST_TICKS else _powers_of_ten(low, high)
        return Axis(label, (low / 1.15, high * 1.15), pixels, tuple(few.tolist()), log)
    if low == high:
        low, high = low - 1, high + 1
    step = _round_step((high - low) / (MOST_TICKS - 1))
    if len(seen) > 2 and (seen == seen.round()).all():
        step = max(step, 1)
    ticks = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    margin = 0.03 * (high - low)
    return Axis(label, (low - margin, high + margin), pixels, tuple(ticks.tolist()))


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _powers_of_ten(low: float, high: float) -> Floats:
    factors = (1, 2, 5) if high / low < 300 else (1,)
    powers = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = np.outer(10.0**powers, factors).ravel()
    return ticks[(ticks >= low) & (ticks <= high)]
