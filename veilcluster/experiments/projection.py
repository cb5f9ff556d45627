"""The PCA method's own evaluation: known classes against four clusterings."""

from dataclasses import dataclass

import numpy as np

from veil_core.metrics import agreement
from veilcluster.experiments.datasets import Dataset, gaussian
from veilcluster.experiments.running import published_study, run_study
from veilcluster.rehearsal.comparison import plain_kmeans, plain_som, prepared_originals


@dataclass(frozen=True)
class Indices:
    """Rand indices against the known classes: C1, C2, Cs1 and Cs2 in the paper's notation."""

    series: str  # what varies: `columns`, `rows` or `table`
    table: str
    rows: int
    columns: int
    components: int
    kmeans_original: float
    som_original: float
    kmeans_projected: float
    som_projected: float


def on_gaussians(series: str, rows: int, width: int, seed: int) -> list[Indices]:
    return on_table(gaussian(rows, width, seed), seed, series)


def on_table(dataset: Dataset, seed: int, series: str = "table") -> list[Indices]:
    study, rng = published_study(dataset, seed), np.random.default_rng(seed)
    findings = run_study(study, dataset, parties=2)
    originals, projected = (
        prepared_originals(study, dataset.rows),
        findings.model.labels(dataset.rows),
    )
    labellings = (
        plain_kmeans(originals, dataset.k, rng),
        plain_som(originals, originals, study.clustering.som, dataset.k, rng),
        projected["cluster"],
        projected["som_cluster"],
    )
    rands = (agreement(dataset.classes, labels).rand for labels in labellings)
    rows, width = dataset.rows.shape
    return [Indices(series, dataset.name, rows, width, len(findings.variances), *rands)]
