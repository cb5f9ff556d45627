import numpy as np
import pytest

from fixtures import blobs, cube_study, dealt
from veilcluster.direct import DirectStudy
from veilcluster.report.verdicts import verdicts

pytestmark = pytest.mark.usefixtures("seeded_noise")

ROWS = 10_000


def run(rows, k="2-6"):
    direct = DirectStudy(cube_study(rows.shape[1], k, clustering={"som": [1, 2]}), dealt(rows))
    findings = direct.run()
    return findings, [verdict.headline for verdict in verdicts(direct.study, findings)]


def blob(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(ROWS, 3))
    rows = {"round": rows, "correlated": rows + 2 * rows[:, :1], "log-normal": np.exp(rows)}[kind]
    return (rows - rows.min(axis=0)) / np.ptp(rows, axis=0) * 2 - 1


@pytest.mark.parametrize("k", [2, 5])
def test_the_true_k_of_a_mixture_is_chosen(k):
    findings, headlines = run(blobs(ROWS, k=k)[0])
    assert len(findings.model.centres) == findings.structure.k == k
    assert findings.structure.ks == (2, 3, 4, 5, 6)
    assert findings.structure.clear and not headlines


@pytest.mark.parametrize("kind", ["round", "correlated", "log-normal"])
def test_one_mass_has_no_clear_structure(kind):
    assert "No clear structure." in run(blob(kind))[1]


def test_a_range_from_one_can_answer_one():
    findings, headlines = run(blob("round"), "1-3")
    assert len(findings.model.centres) == 1
    assert headlines == ["No clear structure."]
