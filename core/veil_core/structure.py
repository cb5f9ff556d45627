"""Whether weighted points hold clusters, and how many. It reads no site's rows."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Cloud, Structure
from veil_core.kernel import nearest
from veil_core.kmeans import kmeans

NEAR_TIE = 0.05
MOST_POINTS = 1000  # the silhouette compares all pairs
MOST_CLUSTERS_TESTED = 50  # and the search for valleys all pairs of clusters
# Two clusters are apart when the density between them falls below this share of the lower peak.
VALLEY = 0.6
# Of the distance between two centres. It fills the false valleys between a thin tail's few groups.
SMOOTHING = 0.2
SMALLEST_ISLAND = 0.04  # of the rows; less than that is outliers, not structure


def assess(
    cloud: Cloud, variances: Floats, partitions: dict[int, Floats], rng: np.random.Generator
) -> Structure:
    """Take the k with the best silhouette, and call it clear if a valley divides its clusters.

    The silhouette tends to join two clusters that are near each other. So of the ks that nearly
    tie, the largest with valleys between all of its clusters goes first.
    """
    sample = thinned(cloud, MOST_POINTS, rng)
    distances = _row_distances(sample)
    silhouettes = {
        k: _silhouette(distances, sample.weights, nearest(sample.points, centres))
        for k, centres in partitions.items()
    }
    best = max(silhouettes, key=silhouettes.__getitem__)
    islands = {
        k: _island_shares(cloud, variances, partitions[k])
        for k, silhouette in silhouettes.items()
        if silhouette >= silhouettes[best] - NEAR_TIE and k <= MOST_CLUSTERS_TESTED
    }
    divided = [k for k, shares in islands.items() if (shares >= SMALLEST_ISLAND).sum() == k > 1]
    k = max(divided, default=best)
    clear = bool(islands[k].max() <= 1 - SMALLEST_ISLAND) if k in islands else None
    return Structure(
        k=1 if clear is False and 1 in partitions else k,
        ks=tuple(silhouettes),
        silhouettes=tuple(silhouettes.values()),
        clear=clear,
    )


def assess_rows(
    rows: Floats, ks: Iterable[int], rng: np.random.Generator, restarts: int = 10
) -> Structure:
    """The same rule without noise, for public rows that may be seen in full."""
    points, ones = rows.astype(np.float64), np.ones(len(rows))
    cloud = Cloud(points=points, weights=ones, noise=0 * ones, spreads=0 * ones, sites=0 * ones)
    partitions = {k: kmeans(points, k, rng, restarts=restarts).centres for k in ks}
    return assess(cloud, points.var(axis=0) + 1e-12, partitions, rng)


def thinned(cloud: Cloud, most: int, rng: np.random.Generator) -> Cloud:
    """At most `most` of the points, drawn evenly and with their weights."""
    if len(cloud.points) <= most:
        return cloud
    return part_of(cloud, rng.choice(len(cloud.points), most, replace=False))


def part_of(cloud: Cloud, chosen: Ints) -> Cloud:
    return Cloud.model_validate({name: values[chosen] for name, values in cloud})


def within_groups(cloud: Cloud, variances: Floats) -> Floats:
    """For each point, the variance of its rows along each axis.

    Only its total is released. Grouping evens out the wide axes and leaves the narrow ones alone.
    """
    total = np.average(cloud.spreads**2, weights=cloud.weights)
    rising = np.sort(variances)
    below = np.cumsum(rising) - rising
    level = ((total - below) / np.arange(len(rising), 0, -1)).max()
    shape = np.minimum(variances, max(level, rising[0] / len(rising)))
    return np.outer(cloud.spreads**2, shape / shape.sum())


def _row_distances(cloud: Cloud) -> Floats:
    """The typical distance from a row of one point to a row of another, or of the same one."""
    lengths = (cloud.points**2).sum(axis=1) + cloud.spreads**2
    squares = lengths[:, None] + lengths - 2 * cloud.points @ cloud.points.T
    return np.asarray(np.sqrt(squares.clip(0)))


def _silhouette(distances: Floats, weights: Floats, clusters: Ints) -> float:
    used, clusters = np.unique(clusters, return_inverse=True)
    if len(used) < 2:
        return 0.0
    own = clusters[:, None] == np.arange(len(used))
    members = own * weights[:, None]
    means = distances @ members / members.sum(axis=0)
    inside, outside = means[own], np.where(own, np.inf, means).min(axis=1)
    larger = np.maximum(inside, outside)
    return float(np.average((outside - inside) / np.where(larger > 0, larger, 1), weights=weights))


def _island_shares(cloud: Cloud, variances: Floats, centres: Floats) -> Floats:
    """Join the clusters that no valley divides, and give each island's share of the rows."""
    clusters, within = nearest(cloud.points, centres), within_groups(cloud, variances)
    islands = np.arange(len(centres))
    for a, b in combinations(np.unique(clusters), 2):
        pair = (clusters == a) | (clusters == b)
        line = (centres[b] - centres[a]) / ((centres[b] - centres[a]) ** 2).sum()
        places = (cloud.points[pair] - centres[a]) @ line
        widths = np.maximum(np.sqrt(within[pair] @ line**2), SMOOTHING)
        if _lowest_between(places, widths, cloud.weights[pair]) >= VALLEY:
            islands[islands == islands[b]] = islands[a]
    return np.asarray(np.bincount(islands[clusters], cloud.weights) / cloud.weights.sum())


def _lowest_between(places: Floats, widths: Floats, weights: Floats) -> float:
    """The deepest dip of the density from 0 to 1, as a share of the lower peak beside it."""
    steps = np.linspace(0, 1, 21)[:, None]
    density = np.exp(-0.5 * ((steps - places) / widths) ** 2) @ (weights / widths)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return float(np.min(density / np.maximum(peaks, np.finfo(float).tiny)))
