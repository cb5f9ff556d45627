"""How far the clusters can be trusted, judged on stand-in rows drawn around the released points.

Nothing here asks the sites anything, so it costs no budget.
"""

from collections import Counter

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Checks, Cloud, Findings
from veil_core.kernel import LocalRows, nearest
from veil_core.kmeans import kmeans, lloyd
from veil_core.metrics import agreement
from veil_core.structure import part_of, thinned
from veil_party.estimation.stand_ins import draw_stand_ins

MOST_POINTS = 600
DRAWS = 12
MOST_SITES_LEFT_OUT = 12
RESTARTS = 16
SETTLING_STEPS = 6
# Drowned: the noise in the centres alone would leave this little agreement.
DROWNED_BELOW = 0.45
# Or, for masked rows: their strongest variance is within this many standard errors of the noise's.
ROWS_DROWNED_WITHIN = 1.5
SHARP = 0.2  # a centre whose noise is under this part of the table's spread is well measured


def check(findings: Findings, rng: np.random.Generator) -> Checks | None:
    """None if there are not two clusters to compare."""
    model, cloud = findings.model, thinned(findings.cloud, MOST_POINTS, rng)
    rows = draw_stand_ins(findings.cloud, findings.axes, findings.variances, findings.spread, rng)
    centres, noise = model.prepared(model.centres), findings.centre_noise * model.scales
    labels, k = nearest(rows.prepared, centres), len(centres)
    judged = _judged(labels, noise / findings.spread)
    if len(judged) == 1:
        return None

    def shaken(points: Floats) -> Ints:
        return nearest(rows.prepared, points + rng.normal(size=points.shape) * noise[judged])

    def clustered(points: Cloud) -> Floats:
        """Steps 5 and 6 in small: from scratch on the points, then settled on the stand-ins."""
        start = kmeans(points.points, len(judged), rng, points.weights, RESTARTS).centres
        own = LocalRows(rows.in_basis[np.isin(rows.sites, points.sites)])
        return np.asarray(lloyd(own, start, SETTLING_STEPS).centres @ findings.axes.T)

    by_noise = [_adjusted(labels, shaken(centres[judged])) for _ in range(DRAWS)]
    reruns = [shaken(clustered(_redrawn(findings.cloud, rng))) for _ in range(DRAWS)]
    largest = [site for site, _ in Counter(rows.sites.tolist()).most_common(MOST_SITES_LEFT_OUT)]
    sites = sorted(site for site in largest if site in cloud.sites)
    without_site, mix = {}, np.zeros((0, k))
    if len(sites) > 1:
        together = nearest(rows.prepared, clustered(cloud))
        for site in sites:
            others = part_of(cloud, np.flatnonzero(cloud.sites != site))
            alone = nearest(rows.prepared, clustered(others))
            without_site[findings.parties[site]] = _adjusted(together, alone)
        mix = np.array([np.bincount(labels[rows.sites == s], minlength=k) for s in sites])
    return Checks(
        stability=np.array([_adjusted(reruns[draw - 1], reruns[draw]) for draw in range(DRAWS)]),
        against_noise=float(np.median(by_noise)),
        drowned=bool(np.median(by_noise) < DROWNED_BELOW) or _rows_are_noise(findings),
        without_site=without_site,
        site_mix=mix / mix.sum(axis=1, keepdims=True),
        site_association=_cramers_v(mix) if len(mix) else None,
    )


def _judged(labels: Ints, noise: Floats) -> Ints:
    """The clusters that the stand-ins speak for. The noise is in spreads.

    Step 6 can find a cluster too small to show in the released points, and so it lacks stand-ins.
    Where the others are faint too, noise is the likelier cause, and all are judged.
    """
    reached = np.unique(labels)
    sharp = np.linalg.norm(noise[reached], axis=1).max() < SHARP
    return reached if sharp else np.arange(len(noise))


def _rows_are_noise(findings: Findings) -> bool:
    """K-means slices pure noise very steadily, so the stand-ins of masked rows cannot tell."""
    cloud = findings.cloud
    if cloud.spreads.any() or any(column.public for column in findings.model.columns.values()):
        return False
    error = np.mean(cloud.noise**2) * np.sqrt(2 / cloud.weights.sum())
    return bool(findings.variances.max() < ROWS_DROWNED_WITHIN * error)


def _redrawn(cloud: Cloud, rng: np.random.Generator) -> Cloud:
    """Groups are shaken. Masked rows are resampled, since more noise would blur them twice."""
    if not cloud.spreads.any():
        return part_of(cloud, rng.integers(len(cloud.points), size=len(cloud.points)))
    cloud = thinned(cloud, MOST_POINTS, rng)
    moves = rng.normal(size=cloud.points.shape) * cloud.noise[:, None]
    return cloud.model_copy(update={"points": cloud.points + moves})


def _adjusted(first: Ints, second: Ints) -> float:
    """Two clusterings that each put every row in one cluster agree on nothing."""
    return agreement(first, second).adjusted_rand if np.ptp(first) else 0.0


def _cramers_v(counts: Floats) -> float:
    """0 when every site has the same mix of clusters, 1 when either gives the other away."""
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi_square = ((counts - expected) ** 2 / expected).sum()
    return float(np.sqrt(chi_square / counts.sum() / max(min(counts.shape) - 1, 1)))
