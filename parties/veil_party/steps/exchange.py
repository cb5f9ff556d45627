"""Steps 3 to 5 as the lead sees them: have the matrix shifted, the rows masked and clustered."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.envelopes import COORDINATOR
from veil_core.errors import ProtocolError, StudyFailed
from veil_core.findings import Cloud
from veil_core.job_messages import CLUSTER, ClusterRequest, Clusters, Partition, Points
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.consortium import Consortium
from veil_party.messages import MASK, SHIFT, Basis, MaskReply, MaskRequest, ShiftReply
from veil_party.steps.groups import grow_groups
from veil_party.steps.mask import join_clouds, upload
from veil_party.steps.shift import open_turn
from veil_party.steps.survey import Survey

MASKING_PART = 0.57  # of the budget that the survey, the basis and step 7 leave


@dataclass(frozen=True)
class Shift:
    basis: Basis
    sealed: dict[str, bytes]
    turn: Floats


@dataclass(frozen=True)
class Masked:
    cloud: Cloud
    parts: dict[str, int]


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
    share = MASKING_PART * budget.left
    if study.privacy.masking == "joint":
        cloud = grow_groups(budget, share, shift.basis, survey.rows, study.clustering.k[1], -1, rng)
        envelopes = upload(
            study.lead, Points(points=cloud.points, weights=cloud.weights), shift.turn
        )
        return Masked(cloud, {study.lead: consortium.member.send_all(envelopes)})

    parts = budget.set_aside("masking", "groups", share) if study.privacy.masking == "groups" else 0
    even = survey.rows / len(consortium.roster)
    requests = {
        name: MaskRequest(
            basis=shift.basis,
            shift=shift.sealed[name],
            share=parts,
            rows=max(survey.site_rows.get(name, even), survey.rows_noise / len(consortium.roster)),
        )
        for name in consortium.roster
    }
    replies = consortium.ask(MASK, requests, MaskReply)
    cloud = join_clouds([reply.cloud for reply in replies.values()], len(shift.turn))
    if not len(cloud.points):
        raise StudyFailed("no party has any rows")
    return Masked(cloud, {name: reply.parts for name, reply in replies.items()})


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
