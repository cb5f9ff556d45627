"""All that a study released, as the lead hands it to every party. Reports are built from this."""

from typing import Literal

from veil_core.model import Model
from veil_core.study import Mode
from veil_core.wire import IntVector, Matrix, Message, Vector

Slot = Literal["size", "centre", "basis", "masking", "refinement", "outcomes", "score"]


class Release(Message):
    slot: Slot
    what: str
    share: float  # of the study's ρ


class Cloud(Message):
    """Weighted points in the basis: the groups, or a sample of the masked rows."""

    points: Matrix
    weights: Vector
    noise: Vector  # for each point, the standard deviation of each coordinate
    spreads: Vector  # for each point, the typical distance of its rows from it
    sites: IntVector  # for each point, its party's place in the roster, or -1 if grown jointly


class Selection(Message):
    """What the swarm chose."""

    columns: tuple[str, ...]
    components: tuple[int, ...]
    progress: tuple[float, ...]  # the best loss after each iteration
    mode: Mode = "DIKDP"


class ClusterOutcomes(Message):
    """By cluster: noisy sums of the encoded outcomes, and noisy counts of missing ones."""

    sums: Matrix
    sum_noise: float
    missing: Matrix
    missing_noise: Vector


class Findings(Message):
    """Centres are encoded rows, like the model's."""

    model: Model
    parties: tuple[str, ...]
    rows: float
    site_rows: dict[str, float]  # empty under secure aggregation
    rows_noise: float
    spread: float  # the typical distance of a prepared row from the mean
    axes: Matrix  # a column for each component; `model.prepared(rows) @ axes` is in the basis
    variances: Vector
    selection: Selection
    cloud: Cloud
    unrefined_centres: Matrix
    centre_noise: Matrix  # the standard deviation that the noise left in each coordinate
    sizes: Vector
    size_noise: float
    map_hits: Vector | None
    crossing: Matrix | None  # noisy counts: the coordinator's clusters against the refined ones
    outcomes: ClusterOutcomes | None
    releases: tuple[Release, ...]
