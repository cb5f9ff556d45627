"""What a reader must know before any figure, in the same words on the page and in the terminal."""

from dataclasses import dataclass

import numpy as np

from veil_core.findings import Findings
from veil_core.study import Study
from veilcluster.report.profiles import sizes

STABLE_ABOVE = 0.6  # adjusted Rand index
FOLLOWS_SITES_ABOVE = 0.7  # Cramér's V
MOSTLY_MISSING, MORE_MISSING = 0.6, 0.3  # of a cluster, and beyond the share overall
MOST_DRIFT = 0.5  # of the way to the next centre; beyond that, it is nearer to another subtype

ALGORITHMS = {
    "kmeans": "K-means",
    "kmeans_unrefined": "K-means before refinement",
    "som": "SOM",
    "plain_kmeans": "K-means on the originals",
    "plain_som": "SOM on the originals",
}


@dataclass(frozen=True)
class Verdict:
    headline: str
    detail: str
    warning: bool = True


def verdicts(study: Study, findings: Findings) -> list[Verdict]:
    """The gravest first."""
    found = [
        _drowned(findings),
        _not_private(study, findings),
        _absent(findings),
        *(() if findings.checks and findings.checks.drowned else _doubts(study, findings)),
    ]
    return sorted(filter(None, found), key=lambda verdict: not verdict.warning)


def drift(study: Study, findings: Findings) -> list[float]:
    """How far each centre moved since the earlier model, over its distance to the next one then."""
    model = findings.model
    if study.previous is None or len(model.centres) < 2:
        return []
    shared = np.array([name in study.previous.centres for name in model.columns])
    earlier, now = (
        model.prepared(centres)[:, shared[model.encoding.owners]]
        for centres in (study.previous.encoded(model.encoding, model.fill), model.centres)
    )
    gaps = [np.sort(np.linalg.norm(earlier - centre, axis=1))[1] for centre in earlier]
    return list((np.linalg.norm(now - earlier, axis=1) / np.maximum(gaps, 1e-9)).tolist())


def _drowned(findings: Findings) -> Verdict | None:
    if not (findings.checks and findings.checks.drowned):
        return None
    return Verdict(
        "Noise has drowned this result.",
        "Do not interpret these clusters: other noise would give other ones. More rows, a larger "
        "ε, or fewer clusters or columns would help; `veilcluster forecast` shows how much.",
    )


def _not_private(study: Study, findings: Findings) -> Verdict | None:
    if not study.privacy.noise:
        detail = "Rows left their sites without noise, and the report plots some of them."
        if findings.recovery:
            share = findings.recovery.with_matrix
            detail += f" Every site can recover {share:.0%} of their variance."
        return Verdict("There is no privacy guarantee.", detail)
    if findings.model.private:
        return None
    return Verdict(
        "This is a rehearsal, and its outputs are not private.",
        "The noise was real, but bounds and exact comparisons may come from the tables. Share "
        "these files only as you would share the tables.",
        warning=False,
    )


def _absent(findings: Findings) -> Verdict | None:
    if not findings.absent:
        return None
    return Verdict(
        f"The study went on without {', '.join(findings.absent)}.",
        "Their rows are missing from some or all of the figures.",
    )


def _doubts(study: Study, findings: Findings) -> list[Verdict]:
    doubts, checks, structure = [], findings.checks, findings.structure
    if structure and structure.clear is False and len(structure.ks) > 1:
        detail = (
            "The released points form one mass with no valley in it, so any clusters are slices "
            "of that mass, not separate subtypes. Noise can also hide a shallow valley."
        )
        doubts.append(Verdict("No clear structure.", detail))
    if checks and (stability := np.median(checks.stability)) < STABLE_ABOVE:
        detail = f"Simulated reruns agree with each other at only {stability:.2f} (adjusted Rand)."
        doubts.append(Verdict("The clusters are unstable.", detail))
    if faint := _possibly_empty(findings):
        detail = (
            f"Noise alone could explain the size of these: {', '.join(faint)}. Each site's labels "
            "show whether it has rows in them."
        )
        doubts.append(Verdict("Some clusters may be empty.", detail))
    if checks and (checks.site_association or 0) > FOLLOWS_SITES_ABOVE:
        detail = (
            f"Cramér's V is {checks.site_association:.2f}. Check that the sites use the same units "
            "and codes before you read the clusters as subtypes."
        )
        doubts.append(Verdict("The clusters largely follow the sites.", detail))
    if gaps := _clusters_of_gaps(findings):
        detail = (
            f"{'; '.join(gaps)}. Missing values are filled with the mean, which can gather such "
            "rows into a false subtype. Try the study without that column, or with a lower weight."
        )
        doubts.append(Verdict("A cluster is mostly rows with a missing value.", detail))
    if moved := [str(c) for c, way in enumerate(drift(study, findings)) if way > MOST_DRIFT]:
        detail = f"These kept their numbers but may not be the same subtypes: {', '.join(moved)}."
        doubts.append(Verdict("Some clusters have moved far since the earlier model.", detail))
    return doubts


def _possibly_empty(findings: Findings) -> list[str]:
    if findings.description is None or len(findings.sizes) == 1:
        return []
    return [str(cluster) for cluster in np.flatnonzero(sizes(findings).low <= 0)]


def _clusters_of_gaps(findings: Findings) -> list[str]:
    if (described := findings.description) is None:
        return []
    missing = described.sizes[:, None] - described.totals.counts
    rows = np.maximum(described.sizes, described.size_noise)[:, None]
    at_least = (missing - 3 * described.totals.count_noise) / rows
    limits = np.maximum(missing.sum(axis=0) / rows.sum() + MORE_MISSING, MOSTLY_MISSING)
    names = list(findings.model.columns)
    return [
        f"Cluster {cluster} mostly lacks {names[column]}"
        for cluster, column in np.argwhere(at_least > limits)
    ]
