"""Masking by rows: with noise, without it, from a sample, and with public columns."""

import numpy as np
import pytest

from fixtures import NO_NOISE, blobs, cube_study, dealt, open_gate, table
from veil_core.errors import InputError, Refused
from veil_core.metrics import agreement
from veil_party.gate.queries import Frame, Rows
from veil_party.site.policy import Policy
from veil_party.steps.published import covering_sample
from veilcluster.direct import DirectStudy
from veilcluster.experiments import projection
from veilcluster.report.study_page import study_page

pytestmark = pytest.mark.usefixtures("seeded_noise")

PUBLIC_X2 = {"x2": {"bounds": [-1, 1], "public": True}}
NOISY = {"masking": "rows", "epsilon": 16.0}
KMEANS = {"algorithms": ["kmeans"], "score": False}


def run(study, rows):
    direct = DirectStudy(study, dealt(rows))
    return direct.study, direct.run()


@pytest.mark.parametrize(("rows", "width"), [(300, 8), (3000, 40)])
def test_without_noise_separated_gaussians_reach_a_rand_index_of_098(rows, width):
    (found,) = projection.on_gaussians("columns", rows, width, seed=0)
    assert min(found.kmeans_projected, found.som_projected) >= 0.98
    assert found.components < width


@pytest.mark.parametrize("shrink", [1, 0.02])
def test_so_does_the_pooled_matrix_even_under_generous_bounds(shrink):
    rows, truth = blobs(3000, width=12, k=5)
    _, findings = run(cube_study(12, 5, privacy=NO_NOISE), shrink * rows)
    for labels in findings.model.labels(shrink * rows).values():
        assert agreement(labels, truth).rand >= 0.98


def test_with_noise_the_swarm_sends_few_components_and_the_clusters_survive():
    rows, truth = blobs(6000, width=20, k=3, deviation=0.15)
    _, findings = run(cube_study(20, 3, privacy=NOISY, clustering=KMEANS), rows)
    assert len(findings.variances) <= 4
    assert agreement(findings.model.labels(rows)["cluster"], truth).adjusted_rand > 0.9
    assert findings.recovery is None


def test_the_report_says_how_much_can_be_recovered():
    rng = np.random.default_rng(0)
    rows = (
        rng.normal(size=(4000, 5))
        * [0.2, 0.15, 0.1, 0.1, 0.05]
        @ np.linalg.qr(rng.random((5, 5))).Q
    )
    study, findings = run(
        cube_study(5, privacy=NO_NOISE, basis={"components": 2, "sample": 15}), rows
    )
    centred = rows - rows.mean(axis=0)
    sent = centred @ findings.axes
    fitted = sent @ np.linalg.lstsq(sent, centred)[0]
    recovery, total = findings.recovery, centred.var(axis=0)
    assert recovery.with_matrix == pytest.approx(sent.var(axis=0).sum() / total.sum(), abs=0.01)
    assert list(recovery.by_column.values()) == pytest.approx(fitted.var(axis=0) / total, abs=0.01)
    assert recovery.with_matrix < recovery.with_known_rows < 0.9
    assert f"{recovery.with_matrix:.0%}</b>of the variance" in study_page(study, findings, None)


def test_the_sampled_matrix_comes_from_the_lead_alone():
    rng = np.random.default_rng(0)
    tables = {
        "lead": table(rng.normal(size=(100, 2)) * [0.1, 0.001]),
        "other": table(rng.normal(size=(900, 2)) * [0.001, 0.3]),
    }
    study = cube_study(2, privacy=NO_NOISE, basis={"components": 1})
    assert abs(DirectStudy(study, tables).run().axes[1, 0]) > 0.99
    sampled = DirectStudy(study.changed(basis={"sample": 2}), tables).run()
    assert abs(sampled.axes[1, 0]) < 0.9


def test_a_sample_covers_the_rarest_class():
    classes = np.repeat([0, 1, 2], [5000, 1, 1])
    sample = covering_sample(classes, 10, np.random.default_rng(0))
    assert len(set(sample)) == 10
    assert set(classes[sample]) == {0, 1, 2}


def test_a_study_with_noise_gets_no_exact_rows():
    with pytest.raises(InputError, match=r"needs privacy\.noise = false"):
        cube_study(privacy=NOISY, basis={"sample": 20})
    with pytest.raises(Refused):
        open_gate(cube_study(privacy=NOISY), table(np.zeros((5, 3)))).unprotected_rows()


def test_a_public_column_needs_rows_and_the_policy():
    study = cube_study(columns=PUBLIC_X2, privacy=NOISY)
    with pytest.raises(Refused, match=r"x2 in the clear \(policy\.public_columns\)"):
        Policy(maskings=("rows",), public_columns=("x1",)).check(study)
    Policy(maskings=("rows",), public_columns=("x2",)).check(study)
    assert cube_study(columns=PUBLIC_X2).clear_columns == ()


@pytest.mark.parametrize("declared", [True, False])
def test_only_a_component_of_public_columns_alone_escapes_the_noise(declared):
    study = cube_study(columns=PUBLIC_X2 if declared else {}, privacy=NOISY)
    matrix = np.array([[0, 0, 1], [1e-30, 0, 1], [0, 0, 0]]).T
    query = Rows(frame=Frame(origin=np.zeros(3), matrix=matrix), radius=1)
    masked = open_gate(study, table(np.full((500, 3), 0.25))).rows("masking/rows", query)
    assert (masked[:, 0] == 0.25).all() == declared
    assert masked[:, 1:].std(axis=0).min() > 0.1


def test_a_study_sends_its_public_column_exactly_and_clusters_on_it():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(0, 0.05, (3000, 2)), rng.choice([-0.8, 0.8], 3000)])
    privacy = NOISY | {"epsilon": 4.0}
    study, findings = run(cube_study(k=2, columns=PUBLIC_X2, privacy=privacy), rows)
    assert len(np.unique(findings.cloud.points[:, -1])) == 2
    assert len(np.unique(findings.cloud.points[:, 0])) > 1000
    assert agreement(findings.model.labels(rows)["cluster"], rows[:, 2]).rand == 1
    assert "not protected</b>: x2" in study_page(study, findings, None)
