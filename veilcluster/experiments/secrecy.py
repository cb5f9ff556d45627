"""What each way of disguising a table keeps of its clusters, and what it gives away."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Findings
from veil_core.kernel import nearest
from veil_core.metrics import agreement
from veil_party.messages import Basis
from veil_party.steps.rows import rows_query
from veil_party.steps.shift import draw_turn
from veilcluster.experiments import transformations
from veilcluster.experiments.datasets import Dataset
from veilcluster.experiments.running import masked_in_order, published_study, run_study
from veilcluster.rehearsal.comparison import plain_kmeans, prepared_originals

ROW_EPSILONS = (16.0, 4.0)
GROUP_EPSILON = 1.0
KNOWN_ROWS = 20  # or twice the regression's unknowns, below which it overfits
KMEANS_ALONE = {"algorithms": ["kmeans"]}


@dataclass(frozen=True)
class Secrecy:
    table: str
    method: str
    rand: float  # of K-means against K-means on the originals
    adjusted_rand: float
    sec: float
    recovered_with_matrix: float
    recovered_with_known_rows: float


Exposure = tuple[float, float, float]  # Secrecy's last three


def compare_methods(dataset: Dataset, seed: int) -> list[Secrecy]:
    rng = np.random.default_rng(seed)
    originals = prepared_originals(dataset.study(), dataset.rows).astype(np.float64)
    reference = plain_kmeans(originals, dataset.k, rng)
    outcomes = (
        *_without_noise(dataset, originals, seed, rng),
        *(_noisy_rows(dataset, originals, epsilon, seed, rng) for epsilon in ROW_EPSILONS),
        _groups(dataset, originals, seed, rng),
    )
    results = []
    for method, labels, exposure in outcomes:
        found = agreement(labels, reference)
        results.append(Secrecy(dataset.name, method, found.rand, found.adjusted_rand, *exposure))
    return results


def exposure(
    originals: Floats, disguised: Floats, matrix: Floats, rng: np.random.Generator
) -> Exposure:
    """`originals` are centred, and `disguised` holds each one's counterpart."""
    return (
        sec(originals, disguised),
        recovered_with_matrix(originals, disguised, matrix),
        recovered_with_known_rows(originals, disguised, rng),
    )


def sec(originals: Floats, disguised: Floats) -> float:
    """Var(X - Y) / Var(X), with column j paired with output j and each variance summed."""
    paired = originals[:, : disguised.shape[1]]
    return float((paired - disguised).var(axis=0).sum() / paired.var(axis=0).sum())


def recovered_with_matrix(originals: Floats, disguised: Floats, matrix: Floats) -> float:
    """Map the rows back, and stretch the result by the one factor that fits best."""
    back = (disguised - disguised.mean(axis=0)) @ np.linalg.pinv(matrix)
    return _share_explained(originals, back * np.vdot(back, originals) / (np.vdot(back, back) or 1))


def recovered_with_known_rows(
    originals: Floats, disguised: Floats, rng: np.random.Generator
) -> float:
    """Fit the way back by least squares on a few rows, and try it on the others."""
    count = min(max(KNOWN_ROWS, 2 * (disguised.shape[1] + 1)), len(originals) // 2)
    known, others = np.split(rng.permutation(len(originals)), [count])
    design = np.column_stack([disguised, np.ones(len(disguised))])
    way_back = np.linalg.lstsq(design[known], originals[known])[0]
    return _share_explained(originals[others], design[others] @ way_back)


def _share_explained(originals: Floats, guesses: Floats) -> float:
    """Never below 0, since one can always guess the mean."""
    return max(0.0, float(1 - np.square(originals - guesses).sum() / np.square(originals).sum()))


def _without_noise(
    dataset: Dataset, originals: Floats, seed: int, rng: np.random.Generator
) -> Iterator[tuple[str, Ints, Exposure]]:
    study = published_study(dataset, seed).changed(clustering=KMEANS_ALONE)
    axes = run_study(study, dataset, parties=2).axes
    width, components = axes.shape
    maps = {name: transformations.geometric(name, width, rng) for name in transformations.GEOMETRIC}
    maps["random projection"] = transformations.random_projection(width, components, rng)
    maps["PCA"] = axes, np.zeros(components)
    maps["PCA with shift"] = axes @ draw_turn(components, rng), np.zeros(components)
    for method, (matrix, offset) in maps.items():
        disguised = originals @ matrix + offset
        labels = plain_kmeans(disguised, dataset.k, rng)
        yield method, labels, exposure(originals, disguised, matrix, rng)


def _noisy_rows(
    dataset: Dataset, originals: Floats, epsilon: float, seed: int, rng: np.random.Generator
) -> tuple[str, Ints, Exposure]:
    privacy = {"masking": "rows", "epsilon": epsilon}
    study = dataset.study(seed=seed, privacy=privacy, clustering=KMEANS_ALONE)
    findings = run_study(study, dataset, parties=1)
    basis = Basis(origin=findings.model.fill, matrix=findings.axes, variances=findings.variances)
    turn = draw_turn(len(findings.variances), rng)
    disguised = masked_in_order(dataset, epsilon, rows_query(study, basis)) @ turn
    shown = exposure(originals, disguised, findings.axes @ turn, rng)
    return f"noisy rows, ε = {epsilon:g}", _labels(findings, dataset), shown


def _groups(
    dataset: Dataset, originals: Floats, seed: int, rng: np.random.Generator
) -> tuple[str, Ints, Exposure]:
    """No group stands for a row, so each row is paired with its nearest group.

    That pairing alone explains much of the variance, for anyone. What counts as recovered is how
    much more it explains for the half of the rows that made the groups than for the other half.
    """
    study = dataset.study(seed=seed, privacy={"epsilon": GROUP_EPSILON}, clustering=KMEANS_ALONE)
    labels = _labels(run_study(study, dataset, parties=1), dataset)

    members, strangers = np.array_split(rng.permutation(len(originals)), 2)
    half = replace(dataset, rows=dataset.rows[members], classes=dataset.classes[members])
    findings = run_study(study, half, parties=1)
    groups, turn = findings.cloud.points, draw_turn(len(findings.variances), rng)
    paired = groups[nearest(findings.model.prepared(dataset.rows) @ findings.axes, groups)] @ turn
    inside, outside = (
        exposure(originals[part], paired[part], findings.axes @ turn, rng)
        for part in (members, strangers)
    )
    shown = inside[0], inside[1] - outside[1], inside[2] - outside[2]
    return f"noisy groups, ε = {GROUP_EPSILON:g}", labels, shown


def _labels(findings: Findings, dataset: Dataset) -> Ints:
    return findings.model.labels(dataset.rows)["cluster"]
