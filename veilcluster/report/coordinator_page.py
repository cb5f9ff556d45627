"""report.html for the coordinator: what it saw, which has no column names and no units."""

import numpy as np

from veil_core.job_messages import Summary
from veil_core.kernel import nearest
from veil_core.study import Study
from veilcluster.report import charts
from veilcluster.report.page import render
from veilcluster.report.study_page import MOST_POINTS_SHOWN, guarantee, map_views


def coordinator_page(study: Study, summary: Summary) -> str:
    partition, trained = summary.clusters.partitions[str(summary.closing.k)], summary.clusters.map
    points = summary.sample.points[:MOST_POINTS_SHOWN].astype(np.float64)  # in random order
    weights = np.ones(len(points)) if summary.sample.weights is None else summary.sample.weights
    mean = points.mean(axis=0)
    axes = np.linalg.svd(points - mean, full_matrices=False).Vh[:2].T
    plane = charts.cluster_chart(
        (points - mean) @ axes,
        weights[: len(points)],
        nearest(points, partition.centres),
        (partition.centres - mean) @ axes,
    )
    som = None
    if trained:
        regions = nearest(trained.centres, partition.centres).reshape(study.clustering.som)
        som = map_views(trained.centres, trained.sizes, regions)
    return render(
        "coordinator.html",
        study=study,
        summary=summary,
        sizes=partition.sizes,
        plane=plane,
        som=som,
        **guarantee(study),
    )
