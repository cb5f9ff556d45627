"""The Rand indices of a private result against the same algorithms on the pooled originals."""

from dataclasses import dataclass

import numpy as np

from veil_core import som
from veil_core.arrays import Floats, Ints
from veil_core.encoding import STANDARD_DEVIATION
from veil_core.findings import Findings
from veil_core.kernel import LocalRows, nearest
from veil_core.kmeans import kmeans, lloyd
from veil_core.metrics import Agreement, agreement
from veil_core.study import Study

RESTARTS = 30  # enough that the reference is the best partition, not a lucky or unlucky one
RESTART_ROWS = 50_000
SECOND_START_ROWS = 100


@dataclass(frozen=True)
class Comparison:
    """Exact figures, so not private. Keys: `kmeans`, `kmeans_unrefined` and `som`."""

    with_originals: dict[str, Agreement]
    with_label: dict[str, Agreement]  # also `plain_kmeans` and `plain_som`; empty without a label
    plain_som_twice: Agreement | None  # two plain maps from different starts: the SOM's ceiling


def compare(study: Study, findings: Findings, rows: Floats, known: Ints | None) -> Comparison:
    """`rows` are encoded, and `known` holds each row's true class where there is one."""
    model, rng = findings.model, np.random.default_rng(study.seed)
    k, originals = len(model.centres), prepared_originals(study, rows)
    private = {
        "kmeans": model.nearest(rows, model.centres),
        "kmeans_unrefined": model.nearest(rows, findings.unrefined_centres),
    }
    plain = {"plain_kmeans": plain_kmeans(originals, k, rng)}
    twice = None
    if model.map:
        private["som"] = model.map.clusters[model.nearest(rows, model.map.units)]
        plain["plain_som"] = plain_som(originals, originals, model.map.shape, k, rng)
        few = rng.choice(originals, SECOND_START_ROWS)
        twice = agreement(plain["plain_som"], plain_som(originals, few, model.map.shape, k, rng))
    with_originals = {
        name: agreement(labels, plain["plain_som" if name == "som" else "plain_kmeans"])
        for name, labels in private.items()
    }
    labellings = {} if known is None else private | plain
    with_label = {name: agreement(labels, np.asarray(known)) for name, labels in labellings.items()}
    return Comparison(with_originals, with_label, twice)


def plain_kmeans(rows: Floats, k: int, rng: np.random.Generator) -> Ints:
    sample = rows if len(rows) <= RESTART_ROWS else rng.choice(rows, RESTART_ROWS, replace=False)
    start = kmeans(sample, k, rng, restarts=RESTARTS).centres
    return nearest(rows, lloyd(LocalRows(rows), start).centres)


def plain_som(
    rows: Floats, start_rows: Floats, shape: tuple[int, int], k: int, rng: np.random.Generator
) -> Ints:
    source = LocalRows(rows)
    units = som.train(source, som.plane_start(start_rows, shape), shape)
    return som.merge_units(units, source.cell_sums(units).weights, k, rng)[nearest(rows, units)]


def prepared_originals(study: Study, rows: Floats) -> Floats:
    """The originals as the study would treat them without noise."""
    present = ~np.isnan(rows)
    counts = np.maximum(present.sum(axis=0), 1)
    mean = np.nansum(rows, axis=0, dtype=np.float64) / counts
    offsets = np.where(present, rows - mean.astype(rows.dtype), 0)
    if study.clustering.standardise:
        encoding, deviations = (
            study.encoding,
            np.abs(offsets).sum(axis=0, dtype=np.float64) / counts,
        )
        scaled = encoding.numeric & (deviations > 0)
        offsets[:, scaled] *= STANDARD_DEVIATION * encoding.weights[scaled] / deviations[scaled]
    return offsets
