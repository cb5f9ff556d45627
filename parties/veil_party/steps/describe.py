"""Step 7, first half: one release that describes the finished clusters, and one for outcomes.

The centres will not do for that. They are shrunk towards where they started, and filling in missing
values pulls them towards the overall mean, so no interval around them could be trusted.
"""

import math

import numpy as np

from veil_core.arrays import Floats
from veil_core.findings import Cloud, Description, Totals
from veil_core.kernel import nearest
from veil_core.model import Model
from veil_core.study import Study
from veil_party.budget import Budget
from veil_party.gate.queries import Frame, Outcomes, Profiles, gap_marks
from veil_party.steps.basis import Space
from veil_party.steps.survey import Survey

PROFILES_SHARE = 0.08
OUTCOMES_SHARE = 0.1
# Clipping radii, in spreads. The fainter the noise, the less bias it would hide, so the wider.
LEAST_RADIUS = 1.6
RADIUS_GROWTH = 0.7


def describing_share(study: Study) -> float:
    return PROFILES_SHARE * study.clustering.score + OUTCOMES_SHARE * bool(study.outcomes)


def frame_of(model: Model) -> Frame:
    """The point of view in which the gate finds the same nearest centres as the model."""
    plain = (model.scales == 1).all()
    return Frame(origin=model.fill, matrix=None if plain else np.diag(model.scales))


def cluster_spreads(model: Model, survey: Survey, space: Space, cloud: Cloud) -> Floats:
    """For each cluster, its rows' typical distance from the centre, as the cloud has it."""
    centres = model.prepared(model.centres) @ space.axes[:, : space.sent]
    clusters, k = nearest(cloud.points, centres), len(centres)
    squares = ((cloud.points - centres[clusters]) ** 2).sum(axis=1) + cloud.spreads**2
    overall = np.average(squares, weights=cloud.weights)
    sizes = np.bincount(clusters, cloud.weights, k)
    own = np.bincount(clusters, cloud.weights * squares, k) / np.maximum(sizes, 1e-9)
    outside = max(survey.spread**2 - space.variances[: space.sent].sum(), 0)
    # A cluster of few groups looks tighter than it is, and noisy rows look wider.
    spreads = np.sqrt(np.maximum(own, overall) + outside)
    return np.asarray(spreads.clip(0.01 * survey.spread, 1.5 * survey.spread))


def describe_features(budget: Budget, model: Model, survey: Survey, spreads: Floats) -> Description:
    encoding, (k, width) = model.encoding, model.centres.shape
    guesses = np.clip(model.fill + (model.centres - model.fill) / survey.present, *encoding.box)
    signal = survey.rows / k / budget.noise(PROFILES_SHARE)
    farthest = 2 * encoding.reach * model.scales.max()
    # A cluster with fewer gaps than the table lies around its centre, and not around the guess.
    doubt = np.linalg.norm((guesses - model.centres) * model.scales, axis=1)
    radii = np.minimum(spreads * max(LEAST_RADIUS, RADIUS_GROWTH * signal**0.25) + doubt, farthest)
    query = Profiles(
        frame=frame_of(model),
        centres=model.prepared(model.centres),
        guesses=model.prepared(guesses),
        radii=radii,
    )
    answer = budget.ask("profiles", query, PROFILES_SHARE)
    sums, noise = answer.sums * query.length, answer.noise * query.length
    units = np.outer(radii, 1 / model.scales)
    sizes, size_noise = sums[:, -2] / query.COUNT_WEIGHT, noise / query.COUNT_WEIGHT
    mark = query.mark(encoding)
    totals = Totals(
        guesses=guesses,
        sums=sums[:, :width] * units,
        sum_noise=noise * units,
        counts=sizes[:, None] - sums[:, width:-2] / mark,
        count_noise=np.full(len(encoding.columns), math.hypot(size_noise, noise / mark)),
    )
    # Each cluster's mean distance, from this release as far as its noise allows.
    counts = np.maximum(sizes, size_noise)
    seen = radii * np.clip(sums[:, -1] / query.DISTANCE_WEIGHT / counts, 0, 1)
    doubt, error = 0.25 * spreads, radii * noise / query.DISTANCE_WEIGHT / counts
    trust = doubt**2 / (doubt**2 + error**2)
    distances = trust * seen + (1 - trust) * spreads
    return Description(totals=totals, sizes=sizes, size_noise=size_noise, distances=distances)


def describe_outcomes(study: Study, budget: Budget, model: Model) -> Totals:
    encoding = study.outcome_encoding
    query = Outcomes(frame=frame_of(model), centres=model.prepared(model.centres))
    answer = budget.ask("outcomes", query, OUTCOMES_SHARE)
    length = query.length(encoding)
    sums, marks = np.hsplit(answer.sums * length, [encoding.width])
    return Totals(
        guesses=np.zeros(sums.shape),
        sums=sums,
        sum_noise=np.full(sums.shape, answer.noise * length),
        counts=marks / gap_marks(encoding),
        count_noise=answer.noise * length / gap_marks(encoding),
    )
