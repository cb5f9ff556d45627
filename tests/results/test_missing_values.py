"""Filling with the mean must mislead neither the profiles nor the reader."""

import numpy as np
import pytest

from fixtures import cube_study, dealt
from veilcluster.direct import DirectStudy
from veilcluster.report.profiles import feature_profiles
from veilcluster.report.verdicts import verdicts

pytestmark = pytest.mark.usefixtures("seeded_noise")


def study_with_gaps(k, share):
    rng = np.random.default_rng(0)
    centres = np.array([[-0.7, -0.6], [0.0, 0.7], [0.7, -0.6]])
    rows = rng.normal(centres[rng.integers(3, size=30_000)], 0.05)
    rows[rng.random(len(rows)) < share, 0] = np.nan
    direct = DirectStudy(cube_study(width=2, k=k), dealt(rows))
    return direct.study, direct.run()


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_cluster_of_gaps_is_named(share):
    details = [verdict.detail for verdict in verdicts(*study_with_gaps(4, share))]
    assert any("mostly lacks x0" in detail for detail in details) == (share > 0)


def test_a_cluster_without_gaps_keeps_its_mean_when_others_have_many():
    _, findings = study_with_gaps(4, 0.3)
    highest = findings.model.centres[:, 0].argmax()
    means = feature_profiles(findings)[0].by_cluster
    assert (means.low[highest] + means.high[highest]) / 2 == pytest.approx(0.7, abs=0.04)
