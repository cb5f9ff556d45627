"""One party's private centres on its own columns: the usual steps, for a site by itself."""

import math

import numpy as np

from veil_core.arrays import Floats
from veil_core.job_messages import Partition
from veil_core.kernel import LocalRows
from veil_core.kmeans import kmeans
from veil_core.study import Clustering, Study
from veil_party.budget import own_budget
from veil_party.gate.aligned import AlignedGate, Nearest
from veil_party.gate.gate import WHOLE
from veil_party.gate.queries import Frame
from veil_party.steps.basis import choose_space
from veil_party.steps.exchange import MASKING_PART
from veil_party.steps.groups import grow_groups
from veil_party.steps.refine import refine
from veil_party.steps.survey import take_survey
from veil_party.vertical.messages import OwnCentres

CROSS_SHARE = 0.45  # of a party's ρ, for its tables against the others' reports
CENTRES_PER_CLUSTER, FEWEST_CENTRES, MOST_CENTRES = 1.6, 6, 32
PEOPLE_PER_PAIR = 25  # fewer to a pair of centres, and the debiased counts are mostly noise


def centre_count(study: Study, people: int) -> int:
    """More centres describe a party's columns better, but each report then says less."""
    wanted = max(FEWEST_CENTRES, round(CENTRES_PER_CLUSTER * study.clustering.k[1]))
    return int(np.clip(math.sqrt(people / PEOPLE_PER_PAIR), 2, min(wanted, MOST_CENTRES)))


def cross_parts(study: Study) -> int:
    """The share of one table, in the gate's units."""
    return int(CROSS_SHARE * WHOLE) // (len(study.roster) - 1)


def nearest_query(mean: Floats, centres: Floats) -> Nearest:
    return Nearest(frame=Frame(origin=mean), centres=centres - mean)


def find_own_centres(own: Study, name: str, gate: AlignedGate, people: int) -> OwnCentres:
    count, site = centre_count(own, people), own.roster.index(name)
    rng = np.random.default_rng([own.seed, own.run, site])
    own = own.narrowed(clustering=Clustering(k=(count, count), algorithms=("kmeans",), score=False))
    budget = own_budget(own, name, gate)
    budget.set_aside("masking", "cross_counts", CROSS_SHARE)

    survey = take_survey(own, budget)
    space = choose_space(own, budget, survey, rng)
    cloud = grow_groups(budget, MASKING_PART * budget.left, space.basis, people, count, site, rng)
    fit = kmeans(cloud.points, count, rng, cloud.weights)
    start = Partition(centres=fit.centres, sizes=fit.weights)
    refined = refine(own, budget, space, cloud, start, None, rng).centres

    centres = np.clip(space.encoded(refined.prototypes), *own.encoding.box)
    cost = LocalRows(cloud.points, cloud.weights).cell_sums(fit.centres).cost
    within = cost / cloud.weights.sum() + np.average(cloud.spreads**2, weights=cloud.weights)
    return OwnCentres(
        mean=space.mean,
        centres=centres,
        noise=refined.noise,
        spread=math.sqrt(within + space.variances[space.sent :].sum()),
        selection=space.selection,
        releases=tuple(budget.releases),
        reports=gate.reports("masking/reports", nearest_query(space.mean, centres)),
    )
