"""What the lead asks of the other parties, and what they answer. All of it travels sealed."""

from veil_core.findings import Cloud
from veil_core.wire import IntMatrix, Matrix, Message, Vector
from veil_party.gate.queries import CellOffsets, Frame, SumQuery

SHIFT, MASK = "shift", "mask"


class SumRequest(Message):
    query: SumQuery
    share: int


class SumReply(Message):
    sums: IntMatrix


class Basis(Message):
    """The selected components, and the noisy variance along each."""

    origin: Vector
    matrix: Matrix
    variances: Vector

    @property
    def frame(self) -> Frame:
        return Frame(origin=self.origin, matrix=self.matrix)


class ShiftedMatrix(Message):
    basis: str  # the hash of the basis that was shifted
    matrix: Matrix


class ShiftReply(Message):
    sealed: dict[str, bytes]  # a ShiftedMatrix for each party, which the lead passes on


class CommonCells(Message):
    query: CellOffsets
    shares: Vector  # of the rows, as expected in each cell


class MaskRequest(Message):
    basis: Basis
    shift: bytes
    share: int
    rows: float  # the noisy size of the site that is asked
    common: CommonCells | None = None


class MaskReply(Message):
    parts: int
    cloud: Cloud
    common_sums: Matrix | None = None
