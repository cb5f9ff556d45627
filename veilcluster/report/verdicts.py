"""What a reader must know before any figure, in the same words on the page and in the terminal."""

from dataclasses import dataclass

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Findings
from veil_core.structure import SMALLEST_ISLAND
from veil_core.study import Study
from veilcluster.report.profiles import Z, sizes

STABLE_ABOVE = 0.6  # adjusted Rand index
FOLLOWS_SITES_ABOVE = 0.7  # Cramér's V
# A site stands apart when it has MOSTLY_APART of its rows in clusters that it all but fills.
MOSTLY_APART, ALL_BUT_FILLS = 0.6, 0.9
# Two clusters differ by one column's categories alone: it makes up most of their squared distance,
# and they lie a good part of the way from one category to another.
MOST_OF_DISTANCE, CATEGORIES_APART = 0.8, 0.6
MOST_CLUSTERS_PAIRED = 50
# The noise on a masked row, over the distance between the nearest centres. Beyond this, K-means
# is apt to split the noise and join the clusters, and to do so in every rerun.
BLURRED_ABOVE = 0.65
LEAST_EPSILON_FOR_ROWS = 8  # below it, real tables were bent even where their centres lay far apart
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
    drowned = _drowned(findings)
    found = [drowned, _not_private(study, findings), _absent(findings)]
    if not drowned:
        found += [
            _blurred(study, findings),
            _no_structure(findings),
            _unstable(findings),
            _possibly_empty(findings),
            _following_sites(findings),
            _following_categories(findings),
            _clusters_of_gaps(findings),
            _moved(study, findings),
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


def _blurred(study: Study, findings: Findings) -> Verdict | None:
    privacy, k = study.privacy, len(findings.sizes)
    if privacy.masking != "rows" or not privacy.noise or k == 1:
        return None
    _, squares = _between_centres(findings)
    sharp = findings.cloud.noise.max() <= BLURRED_ABOVE * np.sqrt(squares.sum(axis=1).min())
    if sharp and privacy.epsilon >= LEAST_EPSILON_FOR_ROWS:
        return None
    return Verdict(
        "Noise on the rows may have bent the clusters.",
        "It can join or split them the same way in every run, however stable they look. A larger "
        "ε would help, and the `groups` masking needs far less.",
    )


def _no_structure(findings: Findings) -> Verdict | None:
    structure = findings.structure
    if not (structure and structure.clear is False and len(structure.ks) > 1):
        return None
    return Verdict(
        "No clear structure.",
        "No valley divides the released points, so any clusters may be slices of one mass, not "
        "separate subtypes. Noise can hide a shallow valley, and the test passes over a subtype "
        f"with under {SMALLEST_ISLAND:.0%} of the rows.",
    )


def _unstable(findings: Findings) -> Verdict | None:
    if not findings.checks or (stability := np.median(findings.checks.stability)) >= STABLE_ABOVE:
        return None
    return Verdict(
        "The clusters are unstable.",
        f"Simulated reruns agree with each other at only {stability:z.2f} (adjusted Rand).",
    )


def _possibly_empty(findings: Findings) -> Verdict | None:
    if len(findings.sizes) == 1:
        return None
    # The last step of refinement counted the clusters, and so did the profiles if there are any.
    unseen = (sizes(findings).low <= 0) & (findings.sizes <= Z * findings.size_noise)
    if not (faint := [str(cluster) for cluster in np.flatnonzero(unseen)]):
        return None
    return Verdict(
        "Some clusters may be empty.",
        f"Noise alone could explain the size of these: {', '.join(faint)}. Each site's labels "
        "show whether it has rows in them.",
    )


def _following_sites(findings: Findings) -> Verdict | None:
    """Cramér's V misses one odd site among several, so each is also looked at by itself."""
    checks, cloud = findings.checks, findings.cloud
    if not (checks and checks.site_association):
        return None
    advice = "use the same units and codes before you read the clusters as subtypes."
    if checks.site_association > FOLLOWS_SITES_ABOVE:
        return Verdict(
            "The clusters largely follow the sites.",
            f"Cramér's V is {checks.site_association:.2f}. Check that the sites {advice}",
        )
    names = np.array(list(checks.without_site))
    site_rows = [cloud.weights[cloud.sites == findings.parties.index(name)].sum() for name in names]
    rows = checks.site_mix * np.array(site_rows)[:, None]
    others = rows.sum(axis=0) - rows
    # Shares are compared too, since a very large site fills every cluster.
    others_mix = others / others.sum(axis=1, keepdims=True)
    fills = (rows > ALL_BUT_FILLS * (rows + others)) & (
        checks.site_mix > ALL_BUT_FILLS * (checks.site_mix + others_mix)
    )
    if not len(apart := names[(checks.site_mix * fills).sum(axis=1) > MOSTLY_APART]):
        return None
    return Verdict(
        "A site has clusters to itself.",
        f"Most rows of {', '.join(apart)} are in clusters that hardly occur elsewhere. Check that "
        f"the sites {advice}",
    )


def _following_categories(findings: Findings) -> Verdict | None:
    encoding = findings.model.encoding
    differences, squares = _between_centres(findings)
    most, names = MOST_OF_DISTANCE * squares.sum(axis=1), []
    for name, span in encoding.spans.items():
        if encoding.columns[name].categories:
            apart = np.linalg.norm(differences[:, span] / encoding.weights[span], axis=1)
            if ((apart > CATEGORIES_APART) & (squares[:, span].sum(axis=1) > most)).any():
                names.append(name)
    if not names:
        return None
    return Verdict(
        "Some clusters differ only by a category.",
        f"They are divided by {' or '.join(names)}, and by little else. Categories always lie "
        "apart, so such a split looks clear and stable in any table. To look for subtypes, give "
        "the column a lower weight, or make it an outcome.",
    )


def _between_centres(findings: Findings) -> tuple[Floats, Floats]:
    """For each pair of clusters, their encoded differences, and their squares in the model."""
    centres = findings.model.centres[:MOST_CLUSTERS_PAIRED]
    first, second = np.triu_indices(len(centres), 1)
    differences = centres[first] - centres[second]
    return differences, (differences * findings.model.scales) ** 2


def _clusters_of_gaps(findings: Findings) -> Verdict | None:
    if (described := findings.description) is None:
        return None
    missing = described.sizes[:, None] - described.totals.counts
    rows = np.maximum(described.sizes, described.size_noise)[:, None]
    at_least = (missing - 3 * described.totals.count_noise) / rows
    limits = np.maximum(missing.sum(axis=0) / rows.sum() + MORE_MISSING, MOSTLY_MISSING)
    names = list(findings.model.columns)
    gaps = [f"Cluster {c} mostly lacks {names[j]}" for c, j in np.argwhere(at_least > limits)]
    if not gaps:
        return None
    return Verdict(
        "A cluster is mostly rows with a missing value.",
        f"{'; '.join(gaps)}. Missing values are filled with the mean, which can gather such "
        "rows into a false subtype. Try the study without that column, or with a lower weight.",
    )


def _moved(study: Study, findings: Findings) -> Verdict | None:
    if not (moved := [str(c) for c, way in enumerate(drift(study, findings)) if way > MOST_DRIFT]):
        return None
    return Verdict(
        "Some clusters have moved far since the earlier model.",
        f"These kept their numbers but may not be the same subtypes: {', '.join(moved)}.",
    )
