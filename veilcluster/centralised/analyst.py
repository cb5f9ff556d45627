"""The analyst's side: the coordinator's job, on the points of one file."""

from veil_coordinator.engine import LocalEngine
from veil_coordinator.job import Job
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.job_messages import CLUSTER, POINTS, ClusterRequest, Clusters
from veil_core.settings import validated
from veil_core.study import Study
from veil_core.wire import parse
from veilcluster.centralised.files import Analysis, MaskedTable

OWNER = "owner"


def analyse(masked: MaskedTable) -> Analysis:
    job = Job(_study_of(masked), LocalEngine())
    for number, part in enumerate(masked.parts):
        job.handle(Envelope(OWNER, COORDINATOR, f"{POINTS}/{number}", part.to_bytes()))
    request = ClusterRequest(parts={OWNER: len(masked.parts)})
    (reply,) = job.handle(Envelope(OWNER, COORDINATOR, CLUSTER, request.to_bytes()))
    return Analysis(masked_table=masked.fingerprint, clusters=parse(Clusters, reply.body))


def _study_of(masked: MaskedTable) -> Study:
    """The study as the analyst knows it, with nameless components for columns."""
    header, width = masked.header, masked.parts[0].points.shape[1]
    settings = {
        "name": header.study,
        "seed": header.seed,
        "clustering": header.clustering,
        "privacy": header.privacy.model_dump(include={"most_rows", "masking"}),
        "columns": {f"c{number}": {"bounds": (-1, 1)} for number in range(width)},
        "roles": {"lead": OWNER},
    }
    return validated(Study, settings, "the masked table")
