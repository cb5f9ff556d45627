"""What parties and the coordinator say to each other. All points here are in the shifted space."""

from veil_core.metrics import Agreement
from veil_core.wire import Matrix, Message, SingleMatrix, Vector

POINTS, CLUSTER, FINISH = "points", "cluster", "finish"


class Points(Message):
    """One part of a party's upload. Masked rows have no weights."""

    points: SingleMatrix
    weights: Vector | None = None


class ClusterRequest(Message):
    parts: dict[str, int]  # how many parts each party sent


class Partition(Message):
    centres: Matrix
    sizes: Vector


class Clusters(Message):
    partitions: dict[str, Partition]  # by k, as text
    map: Partition | None


class Closing(Message):
    """The little that the coordinator learns of the result."""

    k: int
    agreement: Agreement | None  # of its clusters with the refined ones


class Summary(Message):
    """What the coordinator saw, for its own report."""

    closing: Closing
    clusters: Clusters
    sample: Points
    points_by_party: dict[str, int]


class Done(Message):
    pass
