import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from veil_core.errors import InputError
from veil_core.model import read_model
from veil_party.tables import SiteTable
from veilcluster import outputs, terminal
from veilcluster.rehearsal.comparison import compare

SHAREABLE = ("report.html", "result.json", "model.json")


def files_in(folder):
    found = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return set(found) - {outputs.MANIFEST}


def write(out, *names):
    with outputs.new_results(out) as draft:
        for name in names:
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(name)


def test_a_second_run_replaces_the_first_and_leaves_other_files(tmp_path):
    write(tmp_path, "report.html", "labels/a.csv", "labels/b.csv")
    (tmp_path / "labels/mine.csv").write_text("mine")
    write(tmp_path, "report.html", "labels/a.csv")
    assert files_in(tmp_path) == {"report.html", "labels/a.csv", "labels/mine.csv"}


def test_a_failed_run_changes_nothing(tmp_path):
    write(tmp_path / "old", "report.html")
    for out in (tmp_path / "old", tmp_path / "new/deep"):
        with pytest.raises(KeyboardInterrupt), outputs.new_results(out) as draft:
            (draft / "report.html").write_text("half")
            raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.rglob("[!.]*")) == ["old", "report.html"]
    assert (tmp_path / "old/report.html").read_text() == "report.html"


def test_a_list_of_files_deletes_nothing_outside_its_folder(tmp_path):
    (tmp_path / "precious").write_text("")
    write(tmp_path / "out", "a")
    listed = {"kind": "study", "files": ["a", "../precious", str(tmp_path / "precious")]}
    (tmp_path / "out" / outputs.MANIFEST).write_text(json.dumps(listed))
    write(tmp_path / "out", "a")
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_folder_that_cannot_be_written_is_refused_at_once(tmp_path, out):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match="cannot hold the results"):
        outputs.new_results(tmp_path / out).__enter__()


def test_the_default_folder_is_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with outputs.chosen_folder(None) as first, outputs.chosen_folder(None) as second:
        assert second == Path("veilcluster-run-2")
        (first / "report.html").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["veilcluster-run"]


def test_the_shareable_files_do_not_depend_on_the_table(clinic, finished, tmp_path):
    study, findings, _ = finished
    rows = clinic[1]["site-0"]
    first = SiteTable(rows.features, rows.outcomes, None, np.arange(1, 3001), {"seen": 0.25})
    second = replace(first, features=-rows.features[:9], row_numbers=np.arange(9), clipped={})
    for name, table in {"first": first, "second": second}.items():
        with outputs.new_results(tmp_path / name) as draft:
            outputs.write_party_outputs(draft, study, findings, "site-0", table)
    assert files_in(tmp_path / "first") == {*SHAREABLE, "local.json", "labels/site-0.csv"}
    for name in SHAREABLE:
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    local = json.loads((tmp_path / "first/local.json").read_text())
    assert local["agreement_with_own_kmeans"]["adjusted_rand"] > 0.95
    assert local["share_clipped"] == {"seen": 0.25}
    model = read_model(tmp_path / "first/model.json")
    np.testing.assert_array_equal(model.centres, findings.model.centres)


def test_a_rehearsal_records_its_comparison(clinic, finished, tmp_path):
    study, findings, _ = finished
    comparison = compare(study, findings, clinic[1]["site-0"].features, None)
    outputs.write_rehearsal_outputs(tmp_path, study, findings, comparison)
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["format"], result["k"], result["hash"]) == (1, 3, study.hash)
    assert (result["privacy"]["epsilon"], result["privacy"]["delta"]) == (1, 1e-6)
    for name in ("kmeans", "kmeans_unrefined", "som"):
        assert result[name]["rand"] >= result[name]["adjusted_rand"] > 0.8


def test_the_coordinator_s_files_name_no_column(finished, tmp_path):
    study, _, summary = finished
    outputs.write_coordinator_outputs(tmp_path / "new", study, summary)
    assert json.loads((tmp_path / "new/result.json").read_text())["k"] == 3
    page = (tmp_path / "new/report.html").read_text()
    assert "U-matrix" in page and "dose" not in page


def test_the_terminal_shows_text_as_text_and_ends_with_the_report(finished, capsys):
    study, findings, _ = finished
    with terminal.progress() as progress:
        progress("Mask")
        terminal.note("[red]:smile:\x1b[2J")
    terminal.summarise(study, findings.model_copy(update={"absent": ("site-2",)}), None, Path("a"))
    out, err = capsys.readouterr()
    assert err.startswith("[4/7] Mask\n[red]:smile:")
    assert "=dose [bold]" in out and "without site-2" in out and "\x1b" not in out + err
    assert out.endswith("Report: a/report.html\n")


def test_results_replace_neither_a_users_file_nor_another_commands(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "north.csv").write_text("the table")
    with pytest.raises(InputError, match="no earlier run"), outputs.new_results(tmp_path) as draft:
        (draft / "labels").mkdir()
        (draft / "labels" / "north.csv").write_text("labels")
    assert (tmp_path / "labels" / "north.csv").read_text() == "the table"

    with outputs.new_results(tmp_path) as draft:
        (draft / "model.json").write_text("model")
    with pytest.raises(InputError, match="another command"):
        outputs.new_results(tmp_path, "forecast").__enter__()
    assert (tmp_path / "model.json").read_text() == "model"
