import numpy as np
import pytest

from fixtures import blobs, cube_study, dealt, table
from veilcluster import terminal
from veilcluster.direct import DirectStudy
from veilcluster.report.study_page import study_page
from veilcluster.report.verdicts import verdicts

pytestmark = pytest.mark.usefixtures("seeded_noise")

SMALL_MAP = {"som": [2, 2]}


def test_clear_clusters_dealt_at_random_are_stable_and_owe_nothing_to_a_site(finished):
    study, findings, _ = finished
    checks = findings.checks
    assert np.median(checks.stability) > 0.9 and not checks.drowned
    assert tuple(checks.without_site) == study.roster
    assert min(checks.without_site.values()) > 0.9
    assert checks.site_association < 0.2


def test_clusters_that_are_the_sites_are_called_so():
    rows, truth = blobs(6000)
    tables = {f"site-{site}": table(rows[truth == site]) for site in range(3)}
    direct = DirectStudy(cube_study(clustering=SMALL_MAP), tables)
    findings = direct.run()
    assert findings.checks.site_association > 0.85
    assert findings.checks.site_mix.max(axis=1).min() > 0.85
    assert min(findings.checks.without_site.values()) < 0.9
    assert "follow the sites" in verdicts(direct.study, findings)[0].headline


def test_sites_cannot_be_compared_when_their_groups_grew_together():
    study = cube_study(clustering=SMALL_MAP, privacy={"masking": "joint", "honest_parties": 2})
    checks = DirectStudy(study, dealt(blobs(3000)[0])).run().checks
    assert checks.without_site == {} and checks.site_association is None


@pytest.mark.parametrize("masking", ["groups", "joint", "rows"])
def test_a_drowned_result_says_so_first(masking, capsys, tmp_path):
    study = cube_study(10, 4, clustering=SMALL_MAP, privacy={"epsilon": 0.02, "masking": masking})
    direct = DirectStudy(study, dealt(blobs(150, width=10, k=4)[0]))
    findings = direct.run()
    terminal.summarise(direct.study, findings, None, tmp_path)
    assert capsys.readouterr().out.startswith("Noise has drowned this result.")
    body = study_page(direct.study, findings, None).partition("<main>")[2]
    assert body.strip().startswith('<p class="notice warning"><b>Noise has drowned')


def test_the_map_numbers_its_clusters_like_k_means(clinic, finished):
    labels = finished[1].model.labels(clinic[1]["site-0"].features)
    assert np.mean(labels["cluster"] == labels["som_cluster"]) > 0.9


@pytest.mark.parametrize("k", [2, 3])
def test_a_small_cluster_that_only_the_last_steps_found_casts_no_doubt_on_the_rest(k):
    rows = 0.4 * blobs(11_000, width=10, k=k - 1, deviation=0.12)[0] - 0.3
    rows[:110] = rows[:110] / 2 + 0.85
    direct = DirectStudy(cube_study(10, k, clustering=SMALL_MAP), dealt(rows))
    findings = direct.run()
    assert (findings.model.labels(rows)["cluster"] == k - 1).sum() == 110
    headlines = {verdict.headline for verdict in verdicts(direct.study, findings)}
    assert headlines <= {"Some clusters may be empty."}


def test_a_cluster_whose_size_is_within_the_noise_is_named(finished):
    study, findings, _ = finished
    assert not verdicts(study, findings)
    described = findings.description
    emptied = described.model_copy(update={"sizes": described.sizes * [2, 1, 0]})
    found = verdicts(study, findings.model_copy(update={"description": emptied}))
    assert found[0].headline == "Some clusters may be empty." and "these: 2." in found[0].detail
