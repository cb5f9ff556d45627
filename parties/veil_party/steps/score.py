"""Step 7: the shared figures about the finished clusters."""

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Cloud, ClusterOutcomes, Findings
from veil_core.model import Map, Model
from veil_core.som import merge_units
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.gate.queries import Crossing, Frame, Outcomes, gap_marks
from veil_party.steps.basis import Space
from veil_party.steps.refine import Refinement
from veil_party.steps.survey import Survey

CROSSING_SHARE = 0.02
OUTCOMES_SHARE = 0.1
MOST_CLUSTERS_CROSSED = 50  # beyond this, the k² counts would be nearly all noise


def scoring_share(study: Study) -> float:
    return _crossing_share(study) + (OUTCOMES_SHARE if study.outcomes else 0)


def conclude(
    study: Study,
    budget: Budget,
    survey: Survey,
    space: Space,
    cloud: Cloud,
    refinement: Refinement,
    rng: np.random.Generator,
) -> Findings:
    refined, units = refinement.centres, refinement.map
    order = np.argsort(-refined.sizes, kind="stable")  # cluster 0 is the largest
    centres, start = refined.prototypes[order], refinement.start[order]
    crossing = _cross(study, budget, space.frame, start, centres)
    outcomes = _describe_outcomes(study, budget, space.frame, centres)

    def encoded(points: Floats) -> Floats:
        return np.clip(space.encoded(points), *study.encoding.box)

    trained_map = None
    if units:
        clusters = merge_units(units.prototypes, units.sizes, len(centres), rng)
        shape = study.clustering.som
        trained_map = Map(shape=shape, units=encoded(units.prototypes), clusters=clusters)
    model = Model(
        study=study.name,
        private=study.privacy.noise,
        columns=study.features,
        table=study.table,
        fill=space.mean,
        scales=space.scales,
        centres=encoded(centres),
        map=trained_map,
    )
    return Findings(
        model=model,
        parties=study.roster,
        rows=survey.rows,
        site_rows=dict(survey.site_rows),
        rows_noise=survey.rows_noise,
        spread=survey.spread,
        axes=space.axes[:, : space.sent],
        variances=space.variances[: space.sent],
        selection=space.selection,
        cloud=cloud,
        unrefined_centres=encoded(start),
        centre_noise=np.outer(refined.noise[order], 1 / space.scales),
        sizes=refined.sizes[order],
        size_noise=refined.size_noise,
        map_hits=units.sizes if units else None,
        crossing=crossing,
        outcomes=outcomes,
        releases=tuple(budget.releases),
    )


def _crossing_share(study: Study) -> float:
    wanted = study.clustering.score and study.clustering.k[1] <= MOST_CLUSTERS_CROSSED
    return CROSSING_SHARE if wanted and study.privacy.masking != "rows" else 0.0


def _cross(
    study: Study, budget: Budget, frame: Frame, first: Floats, second: Floats
) -> Floats | None:
    """The noisy contingency table of two clusterings, without the cells that noise explains."""
    if not _crossing_share(study):
        return None
    query = Crossing(frame=frame, first=first, second=second)
    answer = budget.ask("score", query, _crossing_share(study))
    counts = answer.sums.reshape(len(first), len(second))
    return np.where(counts > 2 * answer.noise, counts, 0)


def _describe_outcomes(
    study: Study, budget: Budget, frame: Frame, centres: Floats
) -> ClusterOutcomes | None:
    if not study.outcomes:
        return None
    encoding = study.outcome_encoding
    answer = budget.ask("outcomes", Outcomes(frame=frame, centres=centres), OUTCOMES_SHARE)
    sums, marks = np.hsplit(answer.sums * encoding.reach, [encoding.width])
    noise = answer.noise * encoding.reach
    return ClusterOutcomes(
        sums=sums,
        sum_noise=noise,
        missing=marks / gap_marks(encoding),
        missing_noise=noise / gap_marks(encoding),
    )
