import tomllib

import numpy as np
import pytest
from typer.testing import CliRunner

from fixtures import table
from veil_core.errors import InputError, Refused
from veil_core.study import Study
from veil_party.site.policy import Policy
from veilcluster.cli import app
from veilcluster.direct import DirectStudy
from veilcluster.report.verdicts import drift, verdicts

pytestmark = pytest.mark.usefixtures("seeded_noise")


def carried_over(study, model, folder):
    (folder / "model.json").write_text(model.model_dump_json())
    section = CliRunner().invoke(app, ["carry-over", str(folder / "model.json")]).stdout
    text = study.changed(clustering={"k": len(model.centres)}).to_toml() + section
    return Study.model_validate(tomllib.loads(text))


@pytest.fixture
def next_year(clinic, finished, tmp_path):
    return carried_over(clinic[0], finished[1].model, tmp_path)


def test_clusters_keep_their_numbers_though_their_sizes_change(clinic, finished, next_year):
    rows = np.vstack([site.features for site in clinic[1].values()])
    before = finished[1].model.labels(rows)["cluster"]
    kept = np.random.default_rng(0).random(len(rows)) < np.array([0.4, 0.7, 1])[before]
    tables = {"north": table(rows[kept], np.zeros((kept.sum(), 1)))}
    findings = DirectStudy(next_year, tables).run()
    assert list(np.argsort(findings.sizes)) == [0, 1, 2]
    assert np.mean(findings.model.labels(rows)["cluster"] == before) > 0.99
    assert max(drift(next_year, findings)) < 0.2


def test_clusters_that_moved_far_are_named(finished, next_year):
    model = finished[1].model
    moved = model.model_copy(update={"centres": model.centres[[0, 1, 1]]})
    (verdict,) = verdicts(next_year, finished[1].model_copy(update={"model": moved}))
    assert verdict.detail.endswith("subtypes: 2.")


def test_centres_survive_the_file_and_other_bounds(finished, next_year):
    model = finished[1].model
    columns = {name: column.model_dump() for name, column in next_year.columns.items()}
    columns["=dose [bold]"] |= {"bounds": [0, 5000], "scale": "linear"}
    columns["ward"] |= {"categories": ["c", "new", "@b", "</td>"]}
    later = next_year.changed(columns=columns | {"added": {"bounds": [0, 1]}})
    encoded = later.previous.encoded(later.encoding, np.zeros(later.encoding.width))
    now, then = later.encoding.decode(encoded), model.encoding.decode(model.centres)
    np.testing.assert_allclose(now[:, [0, 1, 2, 3, 7, 6, 4]], then, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(now[:, [5, 8]], [[0, 0.5]] * 3)


def test_the_hash_covers_the_centres(next_year):
    centres = next_year.previous.centres | {"stage": (0.0, 1.0, 1.5)}
    assert next_year.changed(previous={"centres": centres}).hash != next_year.hash


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clustering": {"k": "2-4"}}, "clustering.k: must be 3"),
        ({"previous": {"centres": {"gone": [1, 2, 3]}}}, "previous.centres.gone"),
        ({"previous": {"centres": {"ward": [1, 2, 3]}}}, "kind or categories changed"),
        ({"previous": {"centres": {"ward": {"z": [1, 0, 0]}}}}, "kind or categories changed"),
        ({"previous": {"centres": {}}}, "is empty"),
    ],
)
def test_centres_that_do_not_fit_the_study_are_refused(next_year, change, message):
    with pytest.raises(InputError, match=message):
        next_year.changed(**change)


def test_a_site_refuses_centres_from_a_rehearsal(clinic, finished, next_year, tmp_path):
    Policy().check(next_year)
    rehearsed = finished[1].model.model_copy(update={"private": False})
    with pytest.raises(Refused, match="not private"):
        Policy().check(carried_over(clinic[0], rehearsed, tmp_path))
