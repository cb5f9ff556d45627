"""All that a study released, as the lead hands it to every party. Reports are built from this."""

from typing import Literal

from veil_core.metrics import Agreement, agreement_of_table
from veil_core.model import Model
from veil_core.study import Mode, Study
from veil_core.wire import IntMatrix, IntVector, Matrix, Message, Vector

Slot = Literal["size", "centre", "basis", "masking", "refinement", "profiles", "outcomes", "score"]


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


class Structure(Message):
    """How k was chosen, and whether the clusters are more than slices of one mass."""

    k: int
    ks: tuple[int, ...]
    silhouettes: tuple[float, ...]
    clear: bool | None  # None when there are too many clusters to test


class Totals(Message):
    """By cluster: a coordinate's mean is `guesses + sums / counts`, but for Gaussian noise.

    The noise is given as standard deviations, and that of sums and counts is independent.
    """

    guesses: Matrix
    sums: Matrix
    sum_noise: Matrix
    counts: Matrix  # for each column, the rows that have a value
    count_noise: Vector


class Description(Message):
    """The finished clusters, measured afresh."""

    totals: Totals
    sizes: Vector
    size_noise: float
    distances: Vector  # of a cluster's rows from its centre, on average


class Checks(Message):
    """Agreements are adjusted Rand indices. Sites appear if their points came separately."""

    stability: Vector  # between pairs of simulated reruns
    against_noise: float  # when only the centres' noise is drawn again
    drowned: bool
    without_site: dict[str, float]
    site_mix: Matrix  # for each of those sites, the share of its rows in each cluster
    site_association: float | None  # Cramér's V


class Joining(Message):
    """How a vertical study's cloud was put together from the parties' own centres."""

    combinations: IntMatrix  # for each point, a centre of each party
    options: int  # the centres of one party
    lie: float  # the share of reports that were drawn blindly
    accuracy: dict[str, float]  # the share of each party's labels expected to be right


class Recovery(Message):
    """Without noise: the shares of the variance that can be rebuilt from the projected rows."""

    with_matrix: float
    with_known_rows: float
    by_column: dict[str, float]  # with known rows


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
    description: Description | None
    outcomes: Totals | None
    structure: Structure | None
    checks: Checks | None = None
    recovery: Recovery | None = None
    joining: Joining | None = None
    releases: tuple[Release, ...]
    absent: tuple[str, ...] = ()  # the parties that the study went on without

    @property
    def refinement_agreement(self) -> Agreement | None:
        counts = self.crossing
        return agreement_of_table(counts) if counts is not None and counts.any() else None

    @property
    def counted(self) -> tuple[str, ...]:
        """The parties whose rows are in `rows`."""
        return tuple(p for p in self.parties if p not in self.absent or p in self.site_rows)

    def fit(self, study: Study) -> bool:
        """Whether these could be the study's, going by their names and shapes."""
        k, width = self.model.centres.shape
        cloud, units = self.cloud, self.model.map.units if self.model.map else ()
        shapes = [
            (self.axes, (width, len(self.variances))),
            (self.unrefined_centres, (k, width)),
            (self.centre_noise, (k, width)),
            (self.sizes, (k,)),
            (self.map_hits, (len(units),)),
            (self.crossing, (k, k)),
            (cloud.points, (len(cloud.weights), len(self.variances))),
            *((part, cloud.weights.shape) for part in (cloud.noise, cloud.spreads, cloud.sites)),
        ]
        totals = [(self.outcomes, study.outcome_encoding.width)]
        if described := self.description:
            shapes += [(described.sizes, (k,)), (described.distances, (k,))]
            totals.append((described.totals, width))
        for of, columns in totals:
            if of:
                shapes += [(part, (k, columns)) for part in (of.guesses, of.sums, of.sum_noise)]
        return (
            k in study.clustering.ks
            and self.parties == study.roster
            and {*self.absent, *self.site_rows} <= set(self.parties)
            and bool((cloud.sites < len(self.parties)).all())
            and all(part is None or part.shape == shape for part, shape in shapes)
        )
