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


def warnings_of(study, tables):
    direct = DirectStudy(study.changed(clustering={"algorithms": ["kmeans"]}), tables)
    return [f"{found.headline} {found.detail}" for found in verdicts(direct.study, direct.run())]


def test_one_site_with_other_units_is_named_among_several():
    rows = blobs(10_000, deviation=0.03)[0] / 3
    rows[4::5, 0] += 0.7
    (warning,) = warnings_of(cube_study(k=4), dealt(rows, 5))
    assert warning.startswith("A site has clusters to itself. Most rows of site-4 are")


def test_a_very_large_site_is_not_said_to_stand_apart():
    rows = blobs(20_000)[0]
    assert not warnings_of(cube_study(), {"big": table(rows[1000:]), "small": table(rows[:1000])})


@pytest.mark.parametrize(("kinds", "ordered"), [(2, False), (3, False), (3, True)])
def test_clusters_that_are_only_a_columns_categories_are_called_so(kinds, ordered):
    rng, column = np.random.default_rng(0), {"categories": list("abc"[:kinds]), "ordered": ordered}
    study = cube_study(k="2-4", columns={"ward": column})
    values = np.column_stack([rng.normal(0, 0.2, (6000, 3)), rng.integers(kinds, size=6000)])
    (warning,) = warnings_of(study, dealt(study.encoding.encode(values)))
    assert warning.startswith("Some clusters differ only by a category. They are divided by ward,")


@pytest.mark.parametrize(
    ("epsilon", "gap", "bent"), [(2, 1.4, True), (8, 0.2, True), (40, 1.4, False)]
)
def test_masked_rows_that_may_be_steadily_wrong_get_a_warning(epsilon, gap, bent):
    centres = np.array([[-0.7, 0], [0.7, -gap / 2], [0.7, gap / 2]])
    rows = np.random.default_rng(0).normal(np.repeat(centres, 1000, axis=0), 0.03)
    study = cube_study(2, privacy={"masking": "rows", "epsilon": epsilon})
    found = warnings_of(study, {"north": table(rows)})
    assert any("may have bent" in warning for warning in found) == bent


def test_a_k_at_the_end_of_its_range_is_pointed_out(finished):
    study, findings, _ = finished
    assert "end of the range" not in study_page(study, findings, None)
    ks, silhouettes = findings.structure.ks[:2], findings.structure.silhouettes[:2]
    cut = findings.structure.model_copy(update={"ks": ks, "silhouettes": silhouettes})
    page = study_page(study, findings.model_copy(update={"structure": cut}), None)
    assert "end of the range" in page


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
    study = cube_study(10, k, clustering=SMALL_MAP)
    runs = [DirectStudy(study, dealt(rows)).run() for _ in range(4)]
    found = [run for run in runs if (run.model.labels(rows)["cluster"] == k - 1).sum() == 110]
    assert len(found) >= 2  # the search misses now and then
    headlines = {verdict.headline for run in found for verdict in verdicts(study, run)}
    assert headlines <= {"Some clusters may be empty."}


def test_a_cluster_whose_size_is_within_the_noise_is_named(finished):
    study, findings, _ = finished
    assert not verdicts(study, findings)
    described = findings.description
    emptied = described.model_copy(update={"sizes": described.sizes * [2, 1, 0]})
    findings = findings.model_copy(update={"description": emptied})
    assert not verdicts(study, findings)
    found = verdicts(study, findings.model_copy(update={"sizes": emptied.sizes}))
    assert found[0].headline == "Some clusters may be empty." and "these: 2." in found[0].detail
    unscored = {"sizes": emptied.sizes, "description": None, "checks": None}
    assert verdicts(study, findings.model_copy(update=unscored)) == found
