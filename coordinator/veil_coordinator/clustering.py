"""Step 5: weighted K-means and a SOM on the masked points, in the shifted space."""

from functools import partial

import numpy as np

from veil_coordinator.engine import Engine
from veil_core import som
from veil_core.job_messages import Clusters, Partition, Points
from veil_core.kernel import RowSource
from veil_core.kmeans import KMeansFit, kmeans, lloyd
from veil_core.study import Study
from veil_core.swaps import with_swaps

TASKS_PER_K = 4
RESTARTS_PER_TASK = 4


def cluster(study: Study, engine: Engine, points: RowSource, sample: Points) -> Clusters:
    """Restarts compete in parallel on the sample, and the winner is finished on all the points."""
    clustering = study.clustering
    tasks = [(k, task) for k in clustering.ks for task in range(TASKS_PER_K)]
    fits = list(engine.map(partial(_restarts, sample, study.seed), tasks))
    partitions = {}
    for k in clustering.ks:
        best = min((fit for fit in fits if len(fit.centres) == k), key=lambda fit: fit.cost)
        fit = lloyd(points, best.centres)
        partitions[str(k)] = Partition(centres=fit.centres, sizes=fit.weights)
    if "som" not in clustering.algorithms:
        return Clusters(partitions=partitions, map=None)
    start = som.plane_start(sample.points, clustering.som, sample.weights)
    units = som.train(points, start, clustering.som)
    hits = points.cell_sums(units).weights
    return Clusters(partitions=partitions, map=Partition(centres=units, sizes=hits))


def _restarts(sample: Points, seed: int, task: tuple[int, int]) -> KMeansFit:
    rng = np.random.default_rng([seed, *task])
    fit = kmeans(sample.points, task[0], rng, sample.weights, RESTARTS_PER_TASK)
    return fit if sample.weights is None else with_swaps(sample.points, sample.weights, fit, rng)
