"""Between steps 5 and 6: which partition goes on to be refined. This costs no budget."""

import numpy as np

from veil_core.findings import Cloud, Structure
from veil_core.job_messages import Clusters, Partition
from veil_core.kernel import LocalRows
from veil_core.kmeans import lloyd
from veil_core.structure import assess
from veil_core.study import Study
from veil_party.steps.basis import Space


def choose_start(
    study: Study, space: Space, cloud: Cloud, clusters: Clusters, rng: np.random.Generator
) -> tuple[Partition, Structure | None]:
    """The coordinator's partition for the best k, or the one that an earlier model leads to."""
    partitions = {int(k): partition for k, partition in clusters.partitions.items()}
    if study.previous:
        earlier = study.previous.encoded(study.encoding, space.mean)
        start = (earlier - space.mean) * space.scales @ space.axes[:, : space.sent]
        fit = lloyd(LocalRows(cloud.points, cloud.weights), start)
        partitions = {len(start): Partition(centres=fit.centres, sizes=fit.weights)}
    if len(partitions) == 1 and not study.clustering.score:
        return partitions[study.clustering.k[0]], None
    centres = {k: partition.centres for k, partition in partitions.items()}
    structure = assess(cloud, space.variances[: space.sent], centres, rng)
    return partitions[structure.k], structure
