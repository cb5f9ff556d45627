"""report.html for a party or a rehearsal. Apart from a rehearsal's comparison, all is released."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup

from veil_core.arrays import Floats, Ints
from veil_core.findings import Findings
from veil_core.kernel import nearest
from veil_core.model import Map
from veil_core.som import u_matrix
from veil_core.structure import SMALLEST_ISLAND, thinned
from veil_core.study import Study
from veil_party.gate.accounting import cost_of
from veilcluster.rehearsal.comparison import Comparison
from veilcluster.report import charts, profiles
from veilcluster.report.page import csv_text, download, render
from veilcluster.report.profiles import Profile
from veilcluster.report.record import fates, versions
from veilcluster.report.verdicts import ALGORITHMS, drift, verdicts

# The page stays readable and small; the downloads hold everything.
MOST_CLUSTERS_SHOWN = 32
MOST_PROFILES_SHOWN = 120
MOST_PLANES = 24
MOST_POINTS_SHOWN = 1500


def study_page(study: Study, findings: Findings, comparison: Comparison | None) -> str:
    model = findings.model
    features = profiles.feature_profiles(findings)
    outcomes = profiles.outcome_profiles(study, findings)
    shown = range(min(len(model.centres), MOST_CLUSTERS_SHOWN))
    return render(
        "study.html",
        study=study,
        findings=findings,
        comparison=comparison,
        algorithms=ALGORITHMS,
        k=len(model.centres),
        shown=shown,
        intervals=findings.description is not None and study.privacy.noise,
        verdicts=verdicts(study, findings),
        refinement=findings.refinement_agreement,
        stability=findings.checks and np.quantile(findings.checks.stability, [0.1, 0.5, 0.9]),
        drift=drift(study, findings),
        sizes=profiles.sizes(findings),
        shares=profiles.shares(findings),
        hallmarks=[profiles.hallmarks(features, cluster) for cluster in shown],
        features=_most_telling(features, MOST_PROFILES_SHOWN),
        outcomes=outcomes[:MOST_PROFILES_SHOWN],
        outcome_charts=[(p.label, _outcome_chart(p, shown)) for p in outcomes[:2]],
        components=_components(findings, features),
        plane=_plane(findings),
        som=model.map and _som(findings, model.map, features),
        k_curve=_k_curve(findings),
        smallest_island=SMALLEST_ISLAND,
        swarm_curve=_swarm_curve(findings),
        fates=fates(study, findings),
        spending=_spending(findings),
        versions=versions(),
        downloads=_downloads(study, findings, features, outcomes),
        **guarantee(study),
    )


def guarantee(study: Study) -> dict[str, Any]:
    """What guarantee.html needs: the cost, and ε for someone who is known to several sites."""
    cost, sites = cost_of(study), 0 if study.is_vertical else len(study.roster)
    # Where sites share the noise of a sum, one person's rows at several of them move it together.
    exposure = {
        count: replace(
            cost,
            rho=count * min(count, cost.honest_parties) * cost.rho,
            pure_epsilon=count * cost.pure_epsilon,
        )
        for count in sorted({2, sites})
        if 1 < count <= sites
    }
    epsilon, delta = study.privacy.epsilon, study.privacy.delta
    return {
        "cost": cost,
        "odds": f"{math.exp(epsilon):,.2f}" if epsilon < 20 else f"e^{epsilon:g}",
        "exposure": {count: float(total.epsilon(delta)) for count, total in exposure.items()},
    }


def map_views(units: Floats, hits: Floats, regions: Ints) -> dict[str, Markup]:
    """The three views that maps.html shows. `regions` has the map's shape."""
    distances = u_matrix(units, (regions.shape[0], regions.shape[1]))
    ends = (f"{hits.min():,.0f}", f"{hits.max():,.0f}")
    return {
        "regions": charts.region_map(regions, "The cluster of each unit"),
        "u_matrix": charts.shaded_map(distances, regions, "U-matrix", ("near", "far")),
        "hits": charts.shaded_map(hits.reshape(regions.shape), regions, "Hit map", ends),
    }


def _most_telling(features: list[Profile], most: int) -> list[Profile]:
    """Those that differ most between the clusters, in the study's order."""
    order = np.argsort([-np.abs(profile.contrast).max() for profile in features], kind="stable")
    return [features[index] for index in sorted(order[:most])]


def _outcome_chart(profile: Profile, clusters: range) -> Markup | None:
    if profile.column.kind == "date":
        return None
    found, factor = profile.by_cluster, 1 if profile.category is None else 100
    unit = profile.column.unit or profile.measure if factor == 1 else "% of the cluster"
    names = {f"Cluster {cluster}": cluster for cluster in clusters}
    return charts.bar_chart(
        {name: factor * found.value[c] for name, c in names.items()},
        unit,
        {name: (factor * found.low[c], factor * found.high[c]) for name, c in names.items()},
    )


def _components(findings: Findings, features: list[Profile]) -> list[tuple[float, list[Any]]]:
    """For the two components that are drawn: the share of variance, and the largest loadings."""
    total = max(findings.spread**2, findings.variances.sum())
    return [
        (variance / total, [(features[j].label, axis[j]) for j in np.argsort(-abs(axis))[:4]])
        for variance, axis in zip(findings.variances[:2], findings.axes.T, strict=False)
    ]


def _plane(findings: Findings) -> Markup:
    model = findings.model
    cloud = thinned(findings.cloud, MOST_POINTS_SHOWN, np.random.default_rng(0))
    centres = model.prepared(model.centres) @ findings.axes
    clusters = nearest(cloud.points, centres)
    return charts.cluster_chart(cloud.points, cloud.weights, clusters, centres)


def _som(findings: Findings, trained: Map, features: list[Profile]) -> dict[str, Any]:
    model, regions = findings.model, trained.clusters.reshape(trained.shape)
    hits = np.zeros(regions.size) if findings.map_hits is None else findings.map_hits
    units, real = (
        model.prepared(trained.units),
        profiles.in_real_units(model.encoding, trained.units),
    )
    planes = []
    for j in sorted(np.argsort(-units.std(axis=0), kind="stable")[:MOST_PLANES]):
        profile, values = features[j], real[:, j].reshape(trained.shape)
        low, high = profile.texts(np.array([values.min(), values.max()]))
        planes.append((profile, charts.shaded_map(values, regions, profile.label, (low, high))))
    return map_views(units, hits, regions) | {"planes": planes}


def _k_curve(findings: Findings) -> Markup | None:
    found = findings.structure
    if found is None or len(found.ks) < 2:
        return None
    return charts.line_chart(
        [charts.Series("Silhouette", found.ks, found.silhouettes)],
        "Number of clusters, k",
        "Silhouette",
        y_range=(min(0, *found.silhouettes), max(0.5, *found.silhouettes)),
        mark=(found.k, f"chosen: {found.k}"),
    )


def _swarm_curve(findings: Findings) -> Markup | None:
    losses = findings.selection.progress
    if len(losses) < 2:
        return None
    series = charts.Series("Best loss", np.arange(len(losses)), losses)
    return charts.line_chart([series], "Iteration", "Best loss", y_range=(0, max(losses)))


def _spending(findings: Findings) -> dict[str, float]:
    shares: dict[str, float] = {}
    for release in findings.releases:
        shares[release.slot] = shares.get(release.slot, 0) + release.share
    return shares


def _downloads(
    study: Study, findings: Findings, features: list[Profile], outcomes: list[Profile]
) -> list[Markup]:
    def by_cluster(found: profiles.Estimates) -> list[tuple[Any, ...]]:
        figures = np.column_stack([found.value, found.low, found.high]).tolist()
        return [(c, *(float(f"{x:.7g}") for x in row)) for c, row in enumerate(figures)]

    def table(chosen: list[Profile]) -> str:
        rows = (
            (p.name, p.category, p.measure, _csv_unit(p), *row)
            for p in chosen
            for row in by_cluster(p.by_cluster)
        )
        return csv_text(("column", "category", "measure", "unit", *figures), rows)

    figures = ("cluster", "estimate", "low", "high")
    files = {
        "sizes.csv": csv_text(figures, by_cluster(profiles.sizes(findings))),
        "profiles.csv": table(features),
        "outcomes.csv": table(outcomes) if outcomes else "",
        "study.toml": study.to_toml(),
    }
    return [download(name, text) for name, text in files.items() if text]


def _csv_unit(profile: Profile) -> str:
    return "days since 1970-01-01" if profile.column.kind == "date" else profile.column.unit
