import pytest
from typer.testing import CliRunner

from fixtures import blobs, table
from veil_core.errors import InputError
from veil_core.study import Study
from veilcluster.cli import app
from veilcluster.direct import DirectStudy


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    columns = {name: {"bounds": [0, 100]} for name in ("age", "sbp")}
    study = Study(
        name="new rows",
        clustering={"k": 3, "som": [2, 2]},
        table={"id": "id", "repeated_ids": "last"},
        columns=columns | {"died": {"categories": [0, 1], "role": "outcome"}},
    )
    rows = blobs(3000)[0][:, :2]
    findings = DirectStudy(study, {"north": table(rows, 0 * rows[:, :1])}).run()
    path = tmp_path_factory.mktemp("model") / "model.json"
    path.write_text(findings.model.model_dump_json())
    return path


def predict(model, text, columns=""):
    rows, site = model.with_name("rows.csv"), model.with_name("site.toml")
    rows.write_text(text)
    site.write_text(f'name = "north"\ntable = "rows.csv"\n[columns]\n{columns}')
    words = ["predict", str(model), str(rows), "--site", str(site)]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    return [line.split(",")[0].strip('"') for line in done.stdout.splitlines()], done.stderr


def test_every_row_is_labelled_whatever_its_id(model):
    text = "id,age,sbp\nA,30,10\nA,80,30\n,1,2\nB,55,70\n"
    assert predict(model, text) == (["id", "A", "A", "", "B"], "")
    assert predict(model, "age,sbp\n30,10\n80,30\n") == (["row", "1", "2"], "")


def test_blank_rows_are_reported_on_standard_error(model):
    keys, said = predict(model, "age,sbp\n30,10\n,\n80,30\n")
    assert keys == ["row", "1", "2"]
    assert "1 blank row was skipped and not numbered" in said


def test_the_site_file_may_map_only_the_study_s_names(model):
    text = "nr,age,sbp\nA,30,10\n"
    assert predict(model, text, 'died.from = "tot"\nid.from = "nr"')[0] == ["id", "A"]
    with pytest.raises(InputError, match="maps `SBP`, which the study does not have"):
        predict(model, text, "SBP.multiply = 7.5")
