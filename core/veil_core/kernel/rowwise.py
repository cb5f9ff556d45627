"""Operations whose result for a row depends on that row and the arguments alone, bit for bit.

The privacy gate relies on that. Other rows, the row's position, the size of its batch and the
number of threads change nothing, which rules out BLAS and any centring on the rows themselves.
"""

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.kernel.lanes import WIDTH
from veil_core.kernel.packing import (
    GROUP,
    checked,
    every_row,
    middle,
    packed,
    packed_prototypes,
    round_up,
)
from veil_core.kernel.threads import map_parts
from veil_core.kernel.tiles import label, multiply

# Rows are packed this many numbers at a time, so that they are still in the cache when used.
PART_NUMBERS = 2**17


def nearest(rows: Floats, prototypes: Floats) -> Ints:
    """The index of each row's nearest prototype, as int32: the lowest if several tie.

    A row at no finite distance from any prototype gets 0.
    """
    return _nearest(rows, prototypes)[0]


def nearest_if_finite(rows: Floats, prototypes: Floats) -> Ints | None:
    """As `nearest`, but None if any row is at no finite distance. It saves a pass to check."""
    cells, finite = _nearest(rows, prototypes)
    return cells if finite else None


def project(rows: Floats, origin: Floats, matrix: Floats) -> Floats:
    """`(rows - origin) @ matrix`, as float32 in C order."""
    columns, width = matrix.shape
    rows = checked(rows, columns)
    origin = np.full(columns, origin, np.float64)
    axes = np.zeros((round_up(width, GROUP), columns), np.float32)
    axes[:width] = matrix.T
    out = np.empty((len(rows), width), np.float32)

    def project_part(part: slice) -> None:
        multiply(packed(rows[part], origin), every_row(part.stop - part.start), axes, out[part])

    map_parts(project_part, len(rows), _part_size(columns))
    return out


def _nearest(rows: Floats, prototypes: Floats) -> tuple[Ints, bool]:
    origin = middle(prototypes)
    rows, targets = checked(rows, len(origin)), packed_prototypes(prototypes, origin)
    cells = np.empty(round_up(len(rows), WIDTH), np.int32)

    def label_part(part: slice) -> bool:
        picks = every_row(part.stop - part.start)
        return label(packed(rows[part], origin), picks, targets, cells[part.start :])

    finite = all(map_parts(label_part, len(rows), _part_size(len(origin))))
    return cells[: len(rows)], finite


def _part_size(columns: int) -> int:
    """Whole tiles, so that no part writes into the next."""
    return round_up(PART_NUMBERS // max(columns, 4) + 1, WIDTH)
