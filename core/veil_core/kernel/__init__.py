"""Find each row's nearest prototype, then add up per prototype."""

from veil_core.kernel.rowwise import nearest, project
from veil_core.kernel.sources import CellSums, LocalRows, RowSource

__all__ = ["CellSums", "LocalRows", "RowSource", "nearest", "project"]
