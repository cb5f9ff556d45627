"""What can be asked of a site's rows.

A query gives each row a cell and a vector. Both must depend on that row and the query alone, bit
for bit, so the arithmetic is elementwise, the kernel's, or a plain loop: no BLAS, no NumPy
reduction, no fast-math. A vector longer than 1 is clipped by the gate.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Protocol

import numpy as np
from pydantic import Field

from veil_core.arrays import Floats, Ints
from veil_core.encoding import Encoding
from veil_core.errors import ProtocolError
from veil_core.kernel import nearest, project
from veil_core.study import Study
from veil_core.wire import Matrix, Message, Vector
from veil_party.gate import loops

Length = Annotated[float, Field(ge=1e-12, le=1e12)]
Weight = Annotated[float, Field(ge=0, le=1e3)]

MOST_RINGS = 6


class EncodedRows(Protocol):
    """A site's table, with NaN where a value is missing."""

    @property
    def features(self) -> Floats: ...

    @property
    def outcomes(self) -> Floats: ...


@dataclass(frozen=True)
class Batch:
    """Some encoded rows."""

    features: Floats
    outcomes: Floats


class Frame(Message):
    """The point of view of a query: `(row - origin) @ matrix`. A missing value is the origin's."""

    origin: Vector
    matrix: Matrix | None = None

    def width(self, study: Study) -> int:
        """The number of coordinates in this frame. It checks the frame against the study."""
        rows, width = self.matrix.shape if self.matrix is not None else 2 * self.origin.shape
        _require(rows == len(self.origin) == study.encoding.width, "a frame of the study's width")
        _require(1 <= width <= rows, "a frame with no more components than columns")
        return int(width)

    def view(self, rows: Floats) -> Floats:
        offsets = loops.offsets(rows, self.origin.astype(np.float32))
        if self.matrix is None:
            return offsets
        return project(offsets, np.zeros(len(self.origin)), self.matrix)


class Count(Message):
    """Every row adds 1."""

    kind: Literal["count"] = "count"

    def shape(self, study: Study) -> tuple[int, int]:
        return 1, 1

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        return _one_cell(np.ones((len(batch.features), 1), np.float32))


class Offsets(Message):
    """A row adds its offset from the frame's origin, a count and its log distance.

    A missing value adds a mark in place of an offset. Offsets and marks are clipped together.
    """

    kind: Literal["offsets"] = "offsets"
    frame: Frame
    radius: Length
    spread: Length
    count_weight: Weight
    distance_weight: Weight

    @property
    def length(self) -> float:
        return math.hypot(1, self.count_weight, self.distance_weight)

    def mark(self, encoding: Encoding) -> float:
        """In radii: high enough to stand out, and low enough to leave room for the offset."""
        return min(0.5, 2 / math.sqrt(len(encoding.columns)))

    def shape(self, study: Study) -> tuple[int, int]:
        return 1, self.frame.width(study) + len(study.features) + 2

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        cells, points = _one_cell(self.frame.view(batch.features))
        gaps = np.isnan(batch.features[:, _first_coordinates(study.encoding)])
        marked = np.hstack([points, gaps * np.float32(self.mark(study.encoding) * self.radius)])
        origin = np.zeros((1, marked.shape[1]), np.float32)
        weights = np.array([1, self.count_weight, self.distance_weight]) / self.length
        radii, spreads = np.array([self.radius]), np.array([self.spread])
        return cells, loops.cell_offsets(
            marked, points.shape[1], cells, origin, radii, spreads, weights
        )


class Deviations(Message):
    """A row adds its absolute coordinates, over `radius`."""

    kind: Literal["deviations"] = "deviations"
    frame: Frame
    radius: Length

    def shape(self, study: Study) -> tuple[int, int]:
        return 1, self.frame.width(study)

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        return _one_cell(np.abs(self.frame.view(batch.features)) / np.float32(self.radius))


class Scatter(Message):
    """A row adds the products of its coordinates, over `radius` squared."""

    kind: Literal["scatter"] = "scatter"
    frame: Frame
    radius: Length

    def shape(self, study: Study) -> tuple[int, int]:
        width = self.frame.width(study)
        return 1, width * (width + 1) // 2

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        return _one_cell(self.frame.view(batch.features) / np.float32(self.radius))


class CellOffsets(Message):
    """In its nearest prototype's cell a row adds its clipped offset, a count and its distance.

    The offset is in units of the cell's radius. The distance is the log of its ratio to the cell's
    spread, in units of `LOG_RANGE` and clamped to ±1. All is divided by `length`.
    """

    kind: Literal["cell_offsets"] = "cell_offsets"
    frame: Frame
    prototypes: Matrix
    radii: Vector
    spreads: Vector
    count_weight: Weight
    distance_weight: Weight

    @property
    def length(self) -> float:
        return math.hypot(1, self.count_weight, self.distance_weight)

    def shape(self, study: Study) -> tuple[int, int]:
        cells = _cell_count(self.prototypes, self.frame, study)
        for lengths in self.radii, self.spreads:
            _require(len(lengths) == cells and lengths.min() >= 1e-12, "lengths for each cell")
        return cells, self.prototypes.shape[1] + 2

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        points = self.frame.view(batch.features)
        cells = nearest(points, self.prototypes)
        weights = np.array([1, self.count_weight, self.distance_weight]) / self.length
        prototypes = self.prototypes.astype(np.float32)
        radii, spreads, width = self.radii.copy(), self.spreads.copy(), points.shape[1]
        return cells, loops.cell_offsets(points, width, cells, prototypes, radii, spreads, weights)


class Bearings(Message):
    """A stray row adds its direction from the nearest lookout, in that lookout's cell.

    A row strays if it lies beyond the fence of its nearest centre. There is a sum for each ring
    of distance. A row between two rings gives them a sine and a cosine, which keeps its length 1.
    """

    kind: Literal["bearings"] = "bearings"
    frame: Frame
    centres: Matrix
    fences: Vector
    lookouts: Matrix
    rings: Vector

    def shape(self, study: Study) -> tuple[int, int]:
        centres = _cell_count(self.centres, self.frame, study)
        _require(len(self.fences) == centres, "a fence for each centre")
        _require(2 <= len(self.rings) <= MOST_RINGS, "a few rings")
        _require(np.diff(self.rings).min() > 0, "rings of rising radius")
        cells = _cell_count(self.lookouts, self.frame, study)
        return cells, len(self.rings) * self.lookouts.shape[1]

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        points = self.frame.view(batch.features)
        homes, cells = nearest(points, self.centres), nearest(points, self.lookouts)
        from_home = loops.lengths(points - self.centres.astype(np.float32)[homes])
        offsets = points - self.lookouts.astype(np.float32)[cells]
        lengths = loops.lengths(offsets) * (from_home > self.fences[homes, None])
        return cells, loops.bearings(offsets, lengths, self.rings.copy())


class Crossing(Message):
    """A row adds 1 to the contingency table of two clusterings."""

    kind: Literal["crossing"] = "crossing"
    frame: Frame
    first: Matrix
    second: Matrix

    def shape(self, study: Study) -> tuple[int, int]:
        first = _cell_count(self.first, self.frame, study)
        return first * _cell_count(self.second, self.frame, study), 1

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        points = self.frame.view(batch.features)
        cells = nearest(points, self.first) * len(self.second) + nearest(points, self.second)
        return cells, np.ones((len(points), 1), np.float32)


class Profiles(Message):
    """In its nearest centre's cell a row adds its offsets from a guess, a count and its distance.

    A missing value adds a mark in place of an offset. Offsets and marks are clipped together.
    """

    COUNT_WEIGHT: ClassVar[float] = 0.35
    DISTANCE_WEIGHT: ClassVar[float] = 0.25

    kind: Literal["profiles"] = "profiles"
    frame: Frame
    centres: Matrix
    guesses: Matrix
    radii: Vector

    @property
    def length(self) -> float:
        return math.hypot(1, self.COUNT_WEIGHT, self.DISTANCE_WEIGHT)

    def mark(self, encoding: Encoding) -> float:
        """About as long as an offset, so that a row with gaps is clipped no sooner."""
        return float(len(encoding.columns) ** -0.5)

    def shape(self, study: Study) -> tuple[int, int]:
        cells, width = _cell_count(self.centres, self.frame, study), study.encoding.width
        _require(self.centres.shape == self.guesses.shape == (cells, width), "all coordinates")
        _require(len(self.radii) == cells and self.radii.min() >= 1e-12, "a radius for each cell")
        return cells, width + len(study.features) + 2

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        encoding, points = study.encoding, self.frame.view(batch.features)
        cells, gaps = nearest(points, self.centres), np.isnan(batch.features)
        radii = self.radii.astype(np.float32)[cells, None]
        offsets = np.where(gaps, 0, points - self.guesses.astype(np.float32)[cells]) / radii
        marks = gaps[:, _first_coordinates(encoding)] * np.float32(self.mark(encoding))
        described = np.hstack([offsets, marks])
        described /= np.maximum(loops.lengths(described), 1)
        distances = np.minimum(
            loops.lengths(points - self.centres.astype(np.float32)[cells]) / radii, 1
        )
        counts = np.full_like(distances, self.COUNT_WEIGHT)
        vectors = np.hstack([described, counts, distances * np.float32(self.DISTANCE_WEIGHT)])
        return cells, vectors / np.float32(self.length)


class Outcomes(Message):
    """In its nearest centre's cell a row adds its outcomes, then a mark for each that it has."""

    kind: Literal["outcomes"] = "outcomes"
    frame: Frame
    centres: Matrix

    def length(self, encoding: Encoding) -> float:
        return math.sqrt(2) * encoding.reach

    def shape(self, study: Study) -> tuple[int, int]:
        _require(bool(study.outcomes), "a study with outcome columns")
        width = study.outcome_encoding.width + len(study.outcomes)
        return _cell_count(self.centres, self.frame, study), width

    def contributions(self, batch: Batch, study: Study) -> tuple[Ints, Floats]:
        encoding, rows = study.outcome_encoding, batch.outcomes
        cells = nearest(self.frame.view(batch.features), self.centres)
        marks = ~np.isnan(rows[:, _first_coordinates(encoding)]) * gap_marks(encoding)
        vectors = np.hstack([np.nan_to_num(rows), marks]) / self.length(encoding)
        return cells, vectors.astype(np.float32)


SumQuery = Annotated[
    Count
    | Offsets
    | Deviations
    | Scatter
    | CellOffsets
    | Bearings
    | Crossing
    | Profiles
    | Outcomes,
    Field(discriminator="kind"),
]


class Rows(Message):
    """Not a sum: every row by itself, clipped to `radius` in the L1 norm."""

    frame: Frame
    radius: Length


def side_weight(weight: float, width: int) -> float:
    """A weight that suits 8 coordinates, for `width`: the more there are, the more they need."""
    return float(weight * (8 / width) ** 0.25)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ProtocolError(f"the query needs {what}")


def _cell_count(prototypes: Floats, frame: Frame, study: Study) -> int:
    cells, width = prototypes.shape
    _require(cells > 0 and width == frame.width(study), "prototypes of the frame's width")
    return int(cells)


def _one_cell(vectors: Floats) -> tuple[Ints, Floats]:
    return np.zeros(len(vectors), np.int32), vectors


def gap_marks(encoding: Encoding) -> Floats:
    """For each column, what a missing value adds: its largest value."""
    return encoding.box[1][_first_coordinates(encoding)]


def _first_coordinates(encoding: Encoding) -> list[int]:
    return [span.start for span in encoding.spans.values()]
