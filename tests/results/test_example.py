"""The five hospitals of docs/walkthrough.md, with `predict` and `forecast`."""

import csv
import io
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from fixtures import blobs, cube_study
from seeded import seeded
from veil_core.errors import InputError
from veil_core.study import read_study
from veil_party.site.site_file import read_site
from veilcluster.cli import app
from veilcluster.direct import DirectStudy
from veilcluster.forecast import trials
from veilcluster.report.profiles import outcome_profiles

pytestmark = pytest.mark.usefixtures("seeded_noise")

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/heart-failure/generate.py"))


def veilcluster(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def hospitals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "study"
    EXAMPLE["main"](folder)
    study = read_study(folder / "study.toml").changed(clustering={"som": [3, 3]})
    tables = {
        n: read_site(folder / n / "site.toml").read_table(study) for n in EXAMPLE["HOSPITALS"]
    }
    with seeded("hospitals"):
        findings = DirectStudy(study, tables).run()
    (folder / "model.json").write_text(findings.model.model_dump_json())
    return folder, study, tables, findings


def test_five_different_exports_give_the_four_subtypes(hospitals):
    _, study, tables, findings = hospitals
    assert [len(table.features) for table in tables.values()] == [5200, 3100, 1700, 850, 150]
    assert findings.structure.k == 4 and findings.structure.clear
    (died,) = outcome_profiles(study, findings)
    assert sorted(died.by_cluster.value) == pytest.approx([0.05, 0.11, 0.19, 0.42], abs=0.08)


def test_predict_flags_the_patient_who_fits_no_cluster(hospitals):
    folder = hospitals[0]
    patients = pd.read_csv(folder / "sixth-hospital.csv")
    pd.concat([patients, pd.DataFrame({"patient": ["blank"]})]).to_csv(
        folder / "t.csv", index=False
    )
    labels = pd.read_csv(
        io.StringIO(veilcluster("predict", folder / "model.json", folder / "t.csv"))
    )
    assert list(labels) == ["patient", "cluster", "som_cluster", "fits_no_cluster"]
    assert list(labels.patient[labels.fits_no_cluster == 1]) == ["N00001", "blank"]


def test_predict_reads_a_site_s_export_as_the_study_did(hospitals):
    folder, _, tables, findings = hospitals
    table, site = folder / "harbour/patienten.csv", folder / "harbour/site.toml"
    text = veilcluster("predict", folder / "model.json", table, "--site", site)
    expected = findings.model.labels(tables["harbour"].features)["cluster"]
    assert list(pd.read_csv(io.StringIO(text)).cluster) == list(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b", "not a veilcluster model"),
        ('{"format": 1, "k": 4}', "not a veilcluster model"),
        ('{"format": 2, "centres": []}', "newer veilcluster"),
    ],
)
def test_predict_refuses_what_is_no_model(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match=message):
        veilcluster("predict", tmp_path / "model.json", "table.csv")


def test_predict_loads_no_heavy_library(hospitals):
    folder = hospitals[0]
    command = [sys.executable, "-X", "importtime", "-m", "veilcluster", "predict", "model.json"]
    run = subprocess.run(
        [*command, "sixth-hospital.csv"], cwd=folder, capture_output=True, text=True
    )
    loaded = {line.split()[-1] for line in run.stderr.splitlines()}
    assert run.returncode == 0 and "numpy" in loaded
    assert not loaded & {"pandas", "sklearn", "opendp", "grpc", "ray", "jinja2", "numba"}


def test_forecast_shows_what_epsilon_buys(tmp_path):
    study, out = tmp_path / "study.toml", tmp_path / "out"
    study.write_text(cube_study(k=2, privacy={"epsilon": 0.5}).to_toml())
    said = veilcluster("forecast", study, "--sizes", "1500,500", "--runs", 1, "--out", out)
    assert "As it stands (groups, ε = 0.5)" in said
    rows = csv.DictReader((out / "forecast.csv").read_text().splitlines())
    score = {(r["masking"], float(r["epsilon"])): float(r["adjusted_rand"]) for r in rows}
    assert len(score) == 3 * 6
    assert score["groups", 4] > 0.9 and score["joint", 4] > 0.9
    assert len(set(score.values())) > 3
    assert "Adjusted Rand index against ε" in (out / "report.html").read_text()


def test_forecast_takes_k_from_a_table_and_says_when_runs_miss_it(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "EPSILON_FACTORS", [1])
    study, public = tmp_path / "study.toml", tmp_path / "public.csv"
    study.write_text(cube_study(k="2-6").to_toml())
    pd.DataFrame(blobs(3000, k=3)[0]).add_prefix("x").to_csv(public, index=False)
    options = [study, "--table", public, "--sizes", 3000, "--runs", 1, "--out", tmp_path / "out"]
    said = veilcluster("forecast", *options)
    assert "the study scores 1.00" in said and "chose k" not in said
    assert "1 of 1 runs it chose k = 3 in place of 5" in veilcluster("forecast", *options, "-k", 5)


@pytest.mark.parametrize("sizes", ["", "5,200,000", "0", "-4", "1e3", "²"])
def test_forecast_refuses_bad_sizes(tmp_path, sizes):
    (tmp_path / "study.toml").write_text(cube_study().to_toml())
    with pytest.raises(InputError, match="--sizes"):
        veilcluster("forecast", tmp_path / "study.toml", f"--sizes={sizes}")
