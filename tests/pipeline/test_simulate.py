"""`simulate` and `demo` as a user runs them: real processes, TLS and Ray."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fixtures import blobs
from veil_core.metrics import agreement

ROWS, TRUTH = blobs(3000, width=4)
PEOPLE = pd.DataFrame(ROWS).add_prefix("x").assign(id=[f"{i:06}" for i in range(len(ROWS))])


def veilcluster(folder, *arguments):
    command = [sys.executable, "-m", "veilcluster", *" ".join(arguments).split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def results(folder, *arguments):
    """The folder of results, and its result.json."""
    run = veilcluster(folder, *arguments)
    assert run.returncode == 0, run.stderr
    out = folder / "veilcluster-run"
    assert "report.html" in run.stdout
    assert "Rand" in (out / "report.html").read_text()
    return out, json.loads((out / "result.json").read_text())


def labels_in(out):
    return {path.stem: pd.read_csv(path, dtype={"id": str}) for path in out.glob("labels/*.csv")}


def test_the_demo_clusters_its_cohort(tmp_path):
    out, result = results(tmp_path, "demo")
    assert (result["k"], result["privacy"]["epsilon"], result["privacy"]["delta"]) == (4, 1, 1e-6)
    assert min(result[name]["adjusted_rand"] for name in ("kmeans", "kmeans_unrefined")) > 0.9
    assert result["som"]["rand"] > 0.85
    sizes = {name: len(labels) for name, labels in labels_in(out).items()}
    assert sizes == {"north": 5200, "harbour": 4100, "valley": 2700}


def test_one_table_is_dealt_and_each_row_labelled_as_predict_does(tmp_path):
    PEOPLE.assign(kind=TRUTH).to_parquet(tmp_path / "people.parquet")
    options = "-k 3 --label kind --parties 2 --masking joint --honest-parties 2"
    out, result = results(tmp_path, "simulate people.parquet", options)
    assert result["kmeans"]["adjusted_rand"] > 0.95
    labels = pd.concat(labels_in(out).values()).sort_values("row")
    assert labels["row"].tolist() == list(range(1, len(ROWS) + 1))
    assert agreement(labels["cluster"].to_numpy(), TRUTH).adjusted_rand > 0.95

    predicted = veilcluster(tmp_path, "predict veilcluster-run/model.json people.parquet").stdout
    header, *lines = (line.split(",") for line in predicted.splitlines())
    assert [int(line[header.index("cluster")]) for line in lines] == labels["cluster"].tolist()


def test_two_tables_are_joined_on_their_ids(tmp_path):
    PEOPLE[["id", "x0", "x1"]].assign(kind=TRUTH)[:2800].to_csv(tmp_path / "bank.csv", index=False)
    PEOPLE[["x2", "id", "x3"]][:199:-1].to_csv(tmp_path / "insurer.csv", index=False)
    options = "--vertical --id id --label kind -k 3 --epsilon 12"
    out, result = results(tmp_path, "simulate bank.csv insurer.csv", options)
    assert result["kmeans"]["adjusted_rand"] > 0.95
    labels = labels_in(out)
    assert labels["bank"]["id"].tolist() == PEOPLE["id"][200:2800].tolist()
    assert labels["insurer"]["id"].tolist() == labels["bank"]["id"].tolist()[::-1]
    assert agreement(labels["bank"]["cluster"].to_numpy(), TRUTH[200:2800]).adjusted_rand > 0.7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("people.csv", "-k 4"),
        ("people.csv -k many", "whole number"),
        ("people.csv -k 50", "30 rows cannot form 50"),
        ("people.csv -k 2 --epsilon 0", "epsilon"),
        ("people.csv -k 2 --no-noise", "`rows` masking"),
        ("people.csv -k 2 --masking secret", "secret"),
        ("people.csv -k 2 --honest-parties 4", "only 3 parties"),
        ("people.csv -k 2 --label knid", "knid"),
        ("people.csv people.csv -k 2", "given twice"),
        ("people.csv -k 2 --vertical --parties 5", "4 columns cannot be dealt"),
        ("people.csv --study people.csv", "not valid TOML"),
        ("nobody.csv -k 2", "nobody.csv"),
    ],
)
def test_bad_input_gets_status_2_and_leaves_nothing(tmp_path, arguments, cause):
    pd.DataFrame(np.round(ROWS[:30], 3)).add_prefix("x").to_csv(
        tmp_path / "people.csv", index=False
    )
    run = veilcluster(tmp_path, "simulate", arguments)
    assert (run.returncode, "Traceback" in run.stderr) == (2, False)
    assert cause in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["people.csv"]
