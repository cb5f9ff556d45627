"""A lone owner, an outside analyst, and the two files between them."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fixtures import blobs, cube_study
from veil_core.metrics import agreement
from veil_party.site.ledger import Ledger
from veilcluster import cli

pytestmark = pytest.mark.usefixtures("seeded_noise")

ROWS, TRUTH = blobs(4000)


@pytest.fixture
def veilcluster(tmp_path, monkeypatch, capsys):
    """Runs a command in the owner's folder, and returns its exit status and all that it said."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS, columns=["x0", "x1", "x2"]).to_csv("table.csv", index=False)
    configure()

    def run(line):
        monkeypatch.setattr(sys, "argv", ["veilcluster", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, " ".join("".join(capsys.readouterr()).split())

    return run


def configure(policy="", **sections):
    Path("study.toml").write_text(cube_study(**sections).to_toml())
    Path("site.toml").write_text(f'name = "owner"\ntable = "table.csv"\n[policy]\n{policy}')


@pytest.mark.parametrize(
    ("privacy", "policy"),
    [
        ({}, ""),
        ({"masking": "rows", "epsilon": 16.0}, 'maskings = ["rows"]\ntotal_epsilon = 16'),
        ({"masking": "rows", "noise": False}, 'maskings = ["rows"]\nno_noise = true'),
    ],
)
def test_the_owner_gets_labels_back(veilcluster, tmp_path, privacy, policy):
    configure(policy, privacy=privacy)
    assert veilcluster("mask study.toml --out away/masked.parquet")[0] == 0
    assert veilcluster("cluster away/masked.parquet")[0] == 0
    assert veilcluster("unmask study.toml clusters.json --out results")[0] == 0

    labels = pd.read_csv("results/labels/owner.csv")
    assert agreement(labels["cluster"], TRUTH).adjusted_rand > 0.95
    assert veilcluster("predict results/model.json table.csv")[0] == 0
    masked = pd.read_parquet("away/masked.parquet")
    assert len(masked) == len(ROWS) if privacy else len(masked) < 100
    assert b'"x0"' not in (tmp_path / "away/masked.parquet").read_bytes()
    assert (tmp_path / "keys/owner.seal").stat().st_mode & 0o077 == 0


def test_masking_again_gives_the_same_file_and_a_new_study_meets_the_cap(veilcluster, tmp_path):
    veilcluster("mask study.toml --out first.parquet")
    veilcluster("mask study.toml --out second.parquet")
    assert (tmp_path / "first.parquet").read_bytes() == (tmp_path / "second.parquet").read_bytes()
    ledger = Ledger(tmp_path / "ledger.sqlite")
    assert len(ledger.charges()) == 1
    assert ledger.sendings()

    configure(run=2)
    status, said = veilcluster("mask study.toml")
    assert (status, "policy.total_epsilon" in said) == (2, True)
    assert not (tmp_path / "masked.parquet").exists()


def test_the_policy_must_allow_rows_without_noise(veilcluster):
    configure('maskings = ["rows"]', privacy={"masking": "rows", "noise": False})
    status, said = veilcluster("mask study.toml")
    assert (status, "policy.no_noise" in said) == (2, True)


def test_clusters_that_do_not_belong_are_refused(veilcluster, tmp_path):
    veilcluster("mask study.toml")
    veilcluster("cluster masked.parquet")
    analysis = json.loads((tmp_path / "clusters.json").read_text())

    def unmask(**changes):
        (tmp_path / "changed.json").write_text(json.dumps(analysis | changes))
        status, said = veilcluster("unmask study.toml changed.json")
        return said if status == 2 else status

    assert "another masked table" in unmask(masked_table="0" * 64)
    assert "newer veilcluster" in unmask(format=2)
    assert unmask() == 0
    partition = analysis["clusters"]["partitions"]["3"]
    partition["centres"] = (np.array(partition["centres"]) / 2).tolist()
    assert "finished with other clusters" in unmask()
    partition["centres"].pop()
    assert "cluster the file again" in unmask()
    (tmp_path / "ledger.sqlite").unlink()
    assert "no record of masking" in unmask()
    (tmp_path / "keys/owner.seal").unlink()
    assert "restore the key" in unmask()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster table.csv", "not a masked table"),
        ("cluster plain.parquet", "not a masked table"),
        ("cluster absent.parquet", "cannot be read"),
        ("unmask study.toml table.csv", "not an analyst's clusters"),
        ("mask study.toml --out table.csv", "exists and is something else"),
    ],
)
def test_a_wrong_file_is_named_and_nothing_is_spent(veilcluster, tmp_path, line, message):
    pd.read_csv("table.csv").to_parquet("plain.parquet")
    status, said = veilcluster(line)
    assert (status, message in said) == (2, True)
    assert not (tmp_path / "ledger.sqlite").exists()
