"""The search and the trial, from centres that have missed a small cluster."""

import numpy as np
import pytest

from fixtures import cube_study, open_gate, table
from veil_party.budget import own_budget
from veil_party.gate.queries import Frame
from veil_party.steps.lloyd import Groups, Stepper
from veil_party.steps.strays import find_candidates
from veil_party.steps.trials import after_trial

pytestmark = pytest.mark.usefixtures("seeded_noise")

WIDTH, DEVIATION = 12, 0.05
PLACES = 0.6 * np.eye(WIDTH)[:5]  # the last is equally far from all the others
SPLIT = 0.8 * DEVIATION * np.eye(WIDTH)[-1]


def searched(small_rows):
    """Four large clusters, one of which has two centres."""
    labels = np.repeat(np.arange(5), [5000] * 4 + [small_rows])
    rows = np.random.default_rng(0).normal(PLACES[labels], DEVIATION)
    study = cube_study(width=WIDTH, k=5)
    budget = own_budget(study, "site", open_gate(study, table(rows)))
    stepper = Stepper(budget, "refinement", Frame(origin=np.zeros(WIDTH)), rows.var(axis=0))
    points = np.vstack([PLACES[:3], PLACES[3] + SPLIT, PLACES[3] - SPLIT])
    sizes, spreads = np.array([5000.0] * 3 + [2500] * 2), np.full(5, DEVIATION * WIDTH**0.5)
    centres = Groups(points, sizes, spreads, np.zeros(points.shape))
    found = find_candidates(stepper, centres, 0.5, WIDTH**0.5)
    return found, after_trial(stepper, centres, found, budget.left)


def nearest_to(place, groups):
    return np.linalg.norm(groups.points - place, axis=1).min()


def test_a_small_cluster_is_sighted_and_wins_the_spare_centre():
    found, centres = searched(200)
    assert found.log_odds[0] > 5
    assert nearest_to(PLACES[4], found.groups) < 0.3
    assert [nearest_to(place, centres) for place in PLACES] == pytest.approx([0] * 5, abs=0.15)


def test_without_one_no_centre_is_given_away():
    def all_stay_home(centres):
        return all(
            np.linalg.norm(PLACES[:4] - point, axis=1).min() < 0.15 for point in centres.points
        )

    assert sum(all_stay_home(searched(0)[1]) for _ in range(9)) >= 5
