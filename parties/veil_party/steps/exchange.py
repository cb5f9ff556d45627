"""Steps 3 to 5 as the lead sees them: have the matrix shifted, the rows masked and clustered."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.envelopes import COORDINATOR
from veil_core.errors import ProtocolError, StudyFailed
from veil_core.findings import Cloud
from veil_core.job_messages import CLUSTER, ClusterRequest, Clusters, Partition, Points
from veil_core.study import Study
from veil_party.budget import Answer, Budget
from veil_party.consortium import Consortium
from veil_party.messages import MASK, SHIFT, Basis, MaskReply, MaskRequest, ShiftReply
from veil_party.steps.common_cells import CommonRound
from veil_party.steps.groups import grow_groups, plan_growth
from veil_party.steps.mask import join_clouds, upload
from veil_party.steps.shift import open_turn
from veil_party.steps.survey import Survey

# Of the budget that the survey, the basis and step 7 leave. Several sites that grow alone get
# less, because the shared sums of step 6 see further for the same price.
MASKING_PART, ALONE_PART = 0.45, 0.19


@dataclass(frozen=True)
class Shift:
    basis: Basis
    sealed: dict[str, bytes]
    turn: Floats


@dataclass(frozen=True)
class Masked:
    cloud: Cloud
    parts: dict[str, int]
    pooled: Cloud | None = None  # from the total of the sites' sums, if they had common cells


def have_shifted(study: Study, consortium: Consortium, basis: Basis) -> Shift:
    sealed = consortium.ask_one(study.shifter, SHIFT, basis, ShiftReply).sealed
    if set(sealed) != set(study.roster):
        raise ProtocolError("the shifted matrix was not sealed to every party")
    turn = open_turn(study, consortium.member.keyring, basis, sealed[study.lead])
    return Shift(basis, sealed, turn)


def have_masked(
    study: Study,
    consortium: Consortium,
    budget: Budget,
    survey: Survey,
    shift: Shift,
    rng: np.random.Generator,
) -> Masked:
    alone = study.privacy.masking == "groups" and len(study.roster) > 1
    share, k = (ALONE_PART if alone else MASKING_PART) * budget.left, study.clustering.k[1]
    if study.privacy.masking == "joint":
        cloud = grow_groups(budget, share, shift.basis, survey.rows, k, -1, rng)
        envelopes = upload(
            study.lead, Points(points=cloud.points, weights=cloud.weights), shift.turn
        )
        return Masked(cloud, {study.lead: consortium.member.send_all(envelopes)})

    parts = budget.set_aside("masking", "groups", share) if study.privacy.masking == "groups" else 0
    even, noise = survey.rows / len(consortium.roster), budget.own_noise(share)
    common_round, common = CommonRound(budget, shift.basis, k), None
    if alone and plan_growth(shift.basis.variances, even, k, noise, most=2).rounds == 1:
        common = common_round.cells(survey.rows, noise * len(consortium.roster) ** 0.5, rng)
    requests = {
        name: MaskRequest(
            basis=shift.basis,
            shift=shift.sealed[name],
            share=parts,
            rows=max(survey.site_rows.get(name, even), survey.rows_noise / len(consortium.roster)),
            common=common,
        )
        for name in consortium.roster
    }
    replies = consortium.ask(MASK, requests, MaskReply)
    cloud = join_clouds([reply.cloud for reply in replies.values()], len(shift.turn))
    if not len(cloud.points):
        raise StudyFailed("no party has any rows")
    pooled = None
    if common:
        total = _total([reply.common_sums for reply in replies.values()], noise)
        pooled = common_round.cloud(common, total, even * len(replies), -1)
    return Masked(cloud, {name: reply.parts for name, reply in replies.items()}, pooled)


def _total(terms: list[Floats | None], noise: float) -> Answer:
    given = [term for term in terms if term is not None]
    if len(given) < len(terms) or len({term.shape for term in given}) > 1:
        raise ProtocolError("a party's sums do not fit the common cells")
    return Answer(np.sum(given, axis=0), noise * len(given) ** 0.5, {})


def have_clustered(study: Study, consortium: Consortium, shift: Shift, masked: Masked) -> Clusters:
    """The coordinator's clusters and map, brought back from the shifted space to the basis."""
    found = consortium.ask_one(COORDINATOR, CLUSTER, ClusterRequest(parts=masked.parts), Clusters)
    back = np.linalg.pinv(shift.turn)

    def unshifted(partition: Partition | None, count: int) -> Partition:
        if (
            partition is None
            or partition.centres.shape != (count, len(back))
            or partition.sizes.shape != (count,)
        ):
            raise ProtocolError("the coordinator's clusters do not have the study's shape")
        return Partition(centres=partition.centres @ back, sizes=np.maximum(partition.sizes, 0))

    clustering = study.clustering
    return Clusters(
        partitions={str(k): unshifted(found.partitions.get(str(k)), k) for k in clustering.ks},
        map=unshifted(found.map, clustering.units) if "som" in clustering.algorithms else None,
    )
