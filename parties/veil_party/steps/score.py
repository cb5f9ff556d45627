"""Step 7: the finished model, and the shared figures about it."""

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Cloud, Findings, Structure
from veil_core.kernel import nearest
from veil_core.model import Map, Model
from veil_core.pairing import best_pairs
from veil_core.som import merge_units
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.estimation.checks import check
from veil_party.estimation.estimates import effective_rank, rare_distance
from veil_party.estimation.stand_ins import draw_stand_ins, steadied
from veil_party.gate.queries import Crossing
from veil_party.steps.basis import Space
from veil_party.steps.describe import (
    cluster_spreads,
    describe_features,
    describe_outcomes,
    describing_share,
    frame_of,
)
from veil_party.steps.refine import Refinement
from veil_party.steps.survey import Survey

CROSSING_SHARE = 0.02
MOST_CLUSTERS_CROSSED = 50  # beyond this, the k² counts would be nearly all noise
MISFIT_DEVIATIONS = 3.09  # one row in a thousand of a Gaussian cluster lies farther out


def scoring_share(study: Study) -> float:
    return _crossing_share(study) + describing_share(study)


def conclude(
    study: Study,
    budget: Budget,
    survey: Survey,
    space: Space,
    cloud: Cloud,
    structure: Structure | None,
    refinement: Refinement,
    rng: np.random.Generator,
) -> Findings:
    def encoded(points: Floats) -> Floats:
        return np.clip(space.encoded(points), *study.encoding.box)

    refined, units = refinement.centres, refinement.map
    order = _numbering(study, space, encoded(refined.prototypes), refined.sizes)
    unrefined = encoded(refinement.start[order])
    model = Model(
        study=study.name,
        private=study.privacy.noise,
        columns=study.features,
        other_columns=tuple(name for name in study.columns if name not in study.features),
        table=study.table,
        fill=space.mean,
        scales=space.scales,
        centres=encoded(refined.prototypes[order]),
    )
    if units:
        model = _with_map(model, study.clustering.som, encoded(units.prototypes), units.sizes, rng)
    axes, variances = space.axes[:, : space.sent], space.variances[: space.sent]
    description, crossing, hits = None, None, units.sizes if units else None
    if study.clustering.score:
        spreads = cluster_spreads(model, survey, space, cloud)
        description = describe_features(budget, model, survey, spreads)
        # The whole table's rank is below a cluster's, which errs towards fewer flags.
        reach = rare_distance(effective_rank(space.variances), MISFIT_DEVIATIONS)
        limits = description.distances * reach
        model = model.model_copy(update={"limits": limits})
        imagined = draw_stand_ins(cloud, axes, variances, survey.spread, rng).prepared
        if units and model.map:
            cells = nearest(imagined, model.prepared(model.map.units))
            hits = steadied(units.sizes, units.size_noise, cells, survey.rows)
        if _crossing_share(study):
            crossing = _cross(budget, model, unrefined, imagined, survey.rows)
    outcomes = describe_outcomes(study, budget, model) if study.outcomes else None
    findings = Findings(
        model=model,
        parties=study.roster,
        rows=survey.rows,
        site_rows=dict(survey.site_rows),
        rows_noise=survey.rows_noise,
        spread=survey.spread,
        axes=axes,
        variances=variances,
        selection=space.selection,
        cloud=cloud,
        unrefined_centres=unrefined,
        centre_noise=np.outer(refined.noise[order], 1 / space.scales),
        sizes=refined.sizes[order],
        size_noise=refined.size_noise,
        map_hits=hits,
        crossing=crossing,
        description=description,
        outcomes=outcomes,
        structure=structure,
        releases=tuple(budget.releases),
    )
    checks = check(findings, rng) if study.clustering.score else None
    return findings.model_copy(update={"checks": checks})


def _numbering(study: Study, space: Space, centres: Floats, sizes: Floats) -> Ints:
    """The clusters in the order of an earlier model's, or else with the largest first."""
    if not study.previous:
        return np.argsort(-sizes, kind="stable")
    earlier = study.previous.encoded(study.encoding, space.mean) * space.scales
    # Of all pairings, that with the largest inner products has the least squared distances.
    return best_pairs(earlier @ (centres * space.scales).T)


def _with_map(
    model: Model, shape: tuple[int, int], units: Floats, hits: Floats, rng: np.random.Generator
) -> Model:
    """Each of the map's clusters takes the number of the K-means cluster that it overlaps most."""
    k = len(model.centres)
    merged, overlap = merge_units(model.prepared(units), hits, k, rng), np.zeros((k, k))
    np.add.at(overlap, (merged, model.nearest(units, model.centres)), np.maximum(hits, 1e-6))
    numbered = Map(shape=shape, units=units, clusters=best_pairs(overlap)[merged])
    return model.model_copy(update={"map": numbered})


def _crossing_share(study: Study) -> float:
    wanted = study.clustering.score and study.clustering.k[1] <= MOST_CLUSTERS_CROSSED
    return CROSSING_SHARE if wanted and study.privacy.masking != "rows" else 0.0


def _cross(
    budget: Budget, model: Model, unrefined: Floats, imagined: Floats, rows: float
) -> Floats:
    """The contingency table of the coordinator's clusters and the refined ones."""
    first, second, k = model.prepared(unrefined), model.prepared(model.centres), len(unrefined)
    query = Crossing(frame=frame_of(model), first=first, second=second)
    answer = budget.ask("score", query, CROSSING_SHARE)
    cells = nearest(imagined, first) * k + nearest(imagined, second)
    return steadied(answer.sums.ravel(), answer.noise, cells, rows).reshape(k, k)
