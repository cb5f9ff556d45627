"""A party's best guess at a person's cluster, from its own exact centre and the others' reports."""

import numpy as np

from veil_core.arrays import Floats, Ints
from veil_core.findings import Findings, Joining
from veil_core.kernel import nearest
from veil_party.vertical.joining import Joined
from veil_party.vertical.joint_counts import channel

BATCH_PATTERNS = 2048
IMAGINED_PEOPLE = 4000


def guess_points(findings: Findings, joining: Joining, party: int, known: Ints) -> Floats:
    """For each person, the likeliest cluster's expected point in the basis.

    `known` has a column for each party: this party's true centre, and the others' reports.
    """
    cloud, told = findings.cloud, channel(joining.options, joining.lie)
    clusters = _clusters(findings, cloud.points)
    patterns, pattern_of = np.unique(known, axis=0, return_inverse=True)
    guesses = []
    for batch in np.split(patterns, range(BATCH_PATTERNS, len(patterns), BATCH_PATTERNS)):
        belief = np.tile(cloud.weights, (len(batch), 1))
        for other, centres in enumerate(joining.combinations.T):
            # Not quite certain of its own centre either: that one may be in no combination.
            chances = channel(joining.options, 1e-6) if other == party else told
            belief *= chances[batch[:, other]][:, centres] + 1e-12
        likeliest = (belief @ np.eye(clusters.max() + 1)[clusters]).argmax(axis=1)
        belief *= clusters == likeliest[:, None]
        guesses.append(belief @ cloud.points / belief.sum(axis=1, keepdims=True))
    return np.asarray(np.vstack(guesses)[pattern_of.ravel()])


def expected_accuracy(
    findings: Findings, joining: Joining, everyone: Joined, party: int, rng: np.random.Generator
) -> float:
    """The share of imagined people whom this party would put in their joined centre's cluster."""
    model, weights = findings.model, everyone.weights
    people = rng.choice(len(weights), IMAGINED_PEOPLE, p=weights / weights.sum())
    truth = everyone.combinations[people]
    blind = (rng.random(truth.shape) < joining.lie) & (np.arange(truth.shape[1]) != party)
    known = np.where(blind, rng.integers(joining.options, size=truth.shape), truth)
    guessed = _clusters(findings, guess_points(findings, joining, party, known))
    return float(np.mean(guessed == model.nearest(everyone.rows[people], model.centres)))


def _clusters(findings: Findings, points: Floats) -> Ints:
    return nearest(points, findings.model.prepared(findings.model.centres) @ findings.axes)
