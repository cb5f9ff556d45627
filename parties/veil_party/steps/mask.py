"""Step 4: weighted points leave each site, in the shifted space, for the coordinator."""

from collections.abc import Iterator

import numpy as np

from veil_core.arrays import Floats
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import ProtocolError
from veil_core.findings import Cloud
from veil_core.job_messages import POINTS, Points
from veil_core.study import Study
from veil_party.budget import own_budget
from veil_party.gate.gate import WHOLE, Gate
from veil_party.messages import MaskRequest
from veil_party.steps.common_cells import CommonRound
from veil_party.steps.groups import grow_groups
from veil_party.steps.rows import rows_query, sample_cloud

PART_BYTES = 16 * 2**20


def mask_own_rows(
    study: Study, name: str, gate: Gate, request: MaskRequest
) -> tuple[Points, Cloud, Floats | None]:
    """What one site releases by itself: all of it, the lead's view of it, and any common sums."""
    basis, site = request.basis, study.roster.index(name)
    if len(basis.variances) != basis.frame.width(study) or basis.variances.min() <= 0:
        raise ProtocolError("the basis needs a positive variance for each component")
    if study.privacy.masking == "rows":
        query = rows_query(study, basis)
        masked = gate.rows("masking/rows", query)
        return Points(points=masked), sample_cloud(study, query, masked, site), None
    if study.privacy.masking != "groups" or not 0 < request.share <= WHOLE:
        raise ProtocolError("the lead asked for groups that the study does not provide for")

    budget = own_budget(study, name, gate, request.share)
    rng = np.random.default_rng([study.seed, study.run, site])
    rows, k = max(request.rows, 1.0), study.clustering.k[1]
    if request.common:
        answer = budget.ask("masking", request.common.query, budget.left)
        cloud = CommonRound(budget, basis, k).cloud(request.common, answer, rows, site)
        return Points(points=cloud.points, weights=cloud.weights), cloud, answer.sums
    cloud = grow_groups(budget, budget.left, basis, rows, k, site, rng)
    return Points(points=cloud.points, weights=cloud.weights), cloud, None


def upload(name: str, masked: Points, turn: Floats) -> Iterator[Envelope]:
    """Shift points that already carry their noise, and address them in parts."""
    rows_per_part = PART_BYTES // (masked.points.itemsize * len(turn))
    for number, start in enumerate(range(0, len(masked.points), rows_per_part)):
        part = slice(start, start + rows_per_part)
        weights = None if masked.weights is None else masked.weights[part]
        body = Points(points=masked.points[part] @ turn, weights=weights).to_bytes()
        yield Envelope(name, COORDINATOR, f"{POINTS}/{number}", body)


def join_clouds(clouds: list[Cloud], width: int) -> Cloud:
    for cloud in clouds:
        lengths = {len(column) for _, column in cloud}
        if len(lengths) > 1 or cloud.points.shape[1] != width or (cloud.weights <= 0).any():
            raise ProtocolError("a party's groups do not fit the basis")
    return Cloud.model_validate(
        {part: np.concatenate([getattr(c, part) for c in clouds]) for part in Cloud.model_fields}
    )
