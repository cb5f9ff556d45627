"""Step 1: the study's public bounds and categories map a table into [-1, 1]^d.

A table's *values* have one column for each of the study's: a number in its own unit, a date's days
since 1970, or a category's index, with NaN where missing. Its *encoded* rows have one *coordinate*
for most columns, and one for each category of a column with more than two.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veil_core.arrays import Bools, Floats, Ints
from veil_core.columns import Column

# Both put two different categories 1 apart.
BINARY_HALF_GAP = 0.5
STANDARD_DEVIATION = 0.35  # the mean absolute one of a standardised column; a binary has up to 0.5
ONE_HOT_HEIGHT = 0.5**0.5
# Rows are encoded in blocks that stay in the processor's cache.
BLOCK_CELLS = 2**16
LEAST_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Encoding:
    columns: Mapping[str, Column]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each column's coordinates."""
        spans, start = {}, 0
        for name, column in self.columns.items():
            width = len(column.categories or ()) if column.kind == "categorical" else 1
            spans[name] = slice(start, start + width)
            start += width
        return spans

    @cached_property
    def owners(self) -> Ints:
        """For each coordinate, the index of its column."""
        widths = [span.stop - span.start for span in self.spans.values()]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def width(self) -> int:
        return len(self.owners)

    @cached_property
    def weights(self) -> Floats:
        """Each coordinate's weight, with the heaviest at 1 so that rows stay in the cube."""
        weights = np.array([column.weight for column in self.columns.values()])
        return np.asarray(weights[self.owners] / weights.max(initial=0.0))

    @cached_property
    def box(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each coordinate."""
        ends = {"categorical": (0.0, ONE_HOT_HEIGHT), "binary": (-BINARY_HALF_GAP, BINARY_HALF_GAP)}
        ranges = np.array([ends.get(column.kind, (-1.0, 1.0)) for column in self.columns.values()])
        low, high = ranges.reshape(-1, 2)[self.owners].T * self.weights
        return low, high

    @cached_property
    def numeric(self) -> Bools:
        """The coordinates that are not those of categories."""
        kinds = [column.kind for column in self.columns.values()]
        return np.isin(kinds, ["categorical", "binary"], invert=True)[self.owners]

    @cached_property
    def reach(self) -> float:
        """The greatest length of an encoded row. Of one-hot coordinates only one is ever set."""
        return float(np.linalg.norm(self.box[1][self._firsts]))

    def encode(self, values: Floats, dtype: type[np.floating] = np.float32) -> Floats:
        """Values beyond a bound are clipped to it. Missing values stay NaN."""
        encoded = np.empty((len(values), self.width), dtype)
        step = max(BLOCK_CELLS // max(self.width, 1), LEAST_BLOCK_ROWS)
        for start in range(0, len(values) if self.width else 0, step):
            self._encode_block(values[start : start + step], encoded[start : start + step])
        return encoded

    def _encode_block(self, values: Floats, encoded: Floats) -> None:
        low, high, least, greatest = self._ends
        position = np.maximum(values, low)
        np.minimum(position, high, out=position)
        position -= low
        position /= high - low
        for index, steepness in self._log_scales.items():
            position[:, index] = np.log1p(position[:, index] * steepness) / np.log1p(steepness)
        position *= greatest - least
        position += least
        if not self._one_hot:
            encoded[:] = position
            return
        encoded[:, self._firsts] = position
        for index, span in self._one_hot.items():
            ranks = values[:, index]
            encoded[:, span] = (ranks[:, None] == np.arange(span.stop - span.start)) * greatest[
                index
            ]
            encoded[np.isnan(ranks), span] = np.nan

    @cached_property
    def _firsts(self) -> list[int]:
        return [span.start for span in self.spans.values()]

    @cached_property
    def _ends(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each column's least and greatest value, and the coordinates that those map to."""
        low, high = np.array([(column.low, column.high) for column in self.columns.values()]).T
        return low.copy(), high.copy(), self.box[0][self._firsts], self.box[1][self._firsts]

    @cached_property
    def _log_scales(self) -> dict[int, float]:
        return {
            index: (column.high - column.low) / _knee(column)
            for index, column in enumerate(self.columns.values())
            if column.scale == "log"
        }

    @cached_property
    def _one_hot(self) -> dict[int, slice]:
        return {
            index: self.spans[name]
            for index, (name, column) in enumerate(self.columns.items())
            if column.kind == "categorical"
        }

    def decode(self, encoded: Floats) -> Floats:
        """Coordinates back in real units; a category's coordinate becomes its share.

        A binary column gives the share of its second category, an ordinal one a mean rank.
        """
        plain = np.clip(encoded, *self.box) / self.weights
        for name, column in self.columns.items():
            plain[..., self.spans[name]] = _decode(column, plain[..., self.spans[name]])
        return np.asarray(plain)


def _decode(column: Column, coordinates: Floats) -> Floats:
    if column.kind == "binary":
        return coordinates + BINARY_HALF_GAP
    if column.kind == "categorical":
        return coordinates / ONE_HOT_HEIGHT
    position, span = (coordinates + 1) / 2, column.high - column.low
    if column.scale == "log":
        knee = _knee(column)
        return np.asarray(column.low + knee * np.expm1(position * np.log1p(span / knee)))
    return column.low + position * span


def _knee(column: Column) -> float:
    """A log scale is log(x) above a positive lower bound, and otherwise log(1 + x - low)."""
    return column.low if column.low > 0 else 1.0
