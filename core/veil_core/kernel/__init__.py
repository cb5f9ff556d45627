"""Find each row's nearest prototype, then add up per prototype.

`rowwise`, `sources` and `seeding` are the ways in. Beneath them, `tracking` and `coarse` avoid
work, `packing` prepares the arrays, `tiles` holds the inner loops, `lanes` their vector
instructions and `threads` the pool.
"""

from veil_core.kernel.rowwise import nearest, nearest_if_finite, project
from veil_core.kernel.sources import CellSums, LocalRows, RowSource

__all__ = ["CellSums", "LocalRows", "RowSource", "nearest", "nearest_if_finite", "project"]
