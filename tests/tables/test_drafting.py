"""Drafting columns, and the `init` and `check` commands."""

import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tables.samples import patients, saved, study_of
from veil_core.errors import InputError
from veil_core.model import Model
from veil_core.study import Table, read_study
from veil_party.tables import draft_columns, read_table
from veilcluster.cli import app


def draft(folder, *contents, **options):
    paths = [saved(folder, text, f"{number}.csv") for number, text in enumerate(contents)]
    return draft_columns(paths, Table(), **options)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_kinds_are_inferred_and_the_rest_is_set_aside(tmp_path):
    random, count = np.random.default_rng(0), 60
    frame = pd.DataFrame(
        {
            "n": range(1, count + 1),
            "PatientID": random.permutation(count),
            "SEQN": range(900, 900 + 3 * count, 3),
            "name": [f"P{number}x" for number in range(count)],
            "story": [f"was seen on day {number % 40}" for number in range(count)],
            "nothing": None,
            "same": 4,
            "label": random.integers(0, 3, count),
            "flag": random.integers(0, 2, count),
            "pixel-row": random.permutation(count),
            "price": [f"${number}.50" for number in range(count)],
            "children": random.choice(["0", "1", "3+"], count),
            "rhesus": random.choice(["+", "-"], count),
            "pain": random.choice(["None", "mild", "Mild ", "NA"], count),
        }
    )
    found = draft(tmp_path, frame.to_csv(index=False), exclude=["Label"])
    assert found.set_aside == {
        "n": "it numbers the rows",
        "PatientID": "it looks like an id",
        "SEQN": "it looks like an id",
        "name": "it looks like an id",
        "story": "it is free text",
        "nothing": "it is empty",
        "same": "it has one value",
    }
    shown = {n: c.bounds or tuple(map(str.lower, c.categories)) for n, c in found.columns.items()}
    assert shown == {
        "flag": (0, 1),
        "pixel-row": (0, 59),
        "price": (0.5, 59.5),
        "children": ("0", "1", "3+"),
        "rhesus": ("+", "-"),
        "pain": ("mild", "none"),
    }
    assert all(column.from_data for column in found.columns.values())


def test_bounds_and_categories_cover_all_the_files(tmp_path):
    found = draft(tmp_path, "x,c,z\n1,a,1\n2,a,2\n3,b,5\n", "C;X\nA;-0,5\nd;?\nd;2\n")
    assert found.columns["x"].bounds == (-0.5, 3)
    assert found.columns["c"].categories == ("a", "b", "d")
    assert found.set_aside == {"z": "1.csv does not have it"}


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("5.5,?,a\n7,2,b\n8,4,a\n", ["column_1", "column_2", "column_3"], 3),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("0,1,2\n0.5,7,1\n0.7,9,3\n", ["0", "1", "2"], 2),
        ("land,2019,2020\na,5,6\nb,7,9\na,1,1\n", ["land", "2019", "2020"], 3),
        ("y,n\nn,y\ny,n\nn,n\ny,y\n", ["column_1", "column_2"], 5),
        ("vote,wet\nn,y\ny,n\nn,n\n", ["vote", "wet"], 3),
        ("x\n1\n5\n", ["x"], 2),
    ],
)
def test_the_first_row_is_a_header_only_if_it_is_not_data(tmp_path, content, names, rows):
    found = draft(tmp_path, content)
    assert list(found.columns) == names
    study = study_of(found.columns, names=found.table.names)
    assert len(read_table(tmp_path / "0.csv", study).features) == rows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,y\n1,2\n2,oops\n3,5\n4,7\n", r"row 2 \(line 3\), column `y`"),
        ("c,x\na,1\nb,2\nTotal,3\n", "totals row"),
        ('"x" "y"\n' + "".join(f'"{n}" 5 6\n' for n in range(1, 30)), "row.names = FALSE"),
        ("x,y,X\n1,2,3\n4,5,6\n", "columns 1 and 3"),
        ("x\n1,5\n2,5\n3,5\n", "should have 1 cells"),
        ("0,1\n1,0\n0,0\n1,1\n", "may be a header or data"),
        ("x,y\n1,2\n1,2\n", "no column is left"),
    ],
)
def test_a_draft_does_not_absorb_mistakes(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        draft(tmp_path, content)


def test_init_writes_a_study_that_its_table_fits(tmp_path):
    odd = 'a "b"\n[privacy] {c}'
    frame = patients().assign(dead=[0, 1] * 15, tiny=np.linspace(1.3e-9, 7.7e-9, 30))
    table = saved(tmp_path, frame.assign(**{odd: frame["age"], "x\ny": 1}).to_csv(index=False))
    out = tmp_path / "study.toml"
    assert "Set aside" in run(
        "init", table, "-k", "2-5", "--id", "id", "--outcome", "Dead", "--out", out
    )
    study = read_study(out)
    assert (study.clustering.k, study.table.id, list(study.outcomes)) == ((2, 5), "id", ["dead"])
    assert study.columns["dead"].kind == "binary"
    assert study.columns["tiny"].bounds == (1e-9, 8e-9)
    assert study.columns["admitted"].bounds == (date(2021, 1, 1), date(2023, 12, 31))
    assert study.columns[odd].low % 10 == study.columns[odd].high % 10 == 0
    assert all(column.from_data for column in study.columns.values())
    assert not any(read_table(table, study).clipped.values())
    assert "a party refuses" in run("check", table, "--study", out)
    with pytest.raises(InputError, match="exists already"):
        run("init", table, "-k", "3", "--out", out)
    assert read_study(out) == study


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    columns = {"chol": {"bounds": [80, 620]}, "sex": {"categories": [0, 1]}}
    saved(tmp_path, study_of(columns).to_toml(), "study.toml")
    saved(tmp_path, "Cholesterin;Geschlecht\n5,2;m\n;w\n6,1;w\n4,0;w\n")
    return lambda chol: saved(
        tmp_path,
        f"""name = "north"
table = "table.csv"
[columns]
chol = {{ from = "Cholesterin"{chol} }}
sex = {{ from = "Geschlecht", values = {{ m = 1, w = 0 }} }}
""",
        "site.toml",
    )


def test_check_shows_shares_and_notices_another_unit(site):
    site("")
    output = run("check")
    assert "chol number 25.0% 75.0%" in " ".join(output.split())
    assert "`multiply`" in output
    output = run("check", "--site", site(", multiply = 38.67"))
    assert "chol number 25.0% 0.0%" in " ".join(output.split())
    assert "Warning" not in output


def test_check_lists_the_policys_and_the_tables_problems_and_exits_with_2(site, tmp_path):
    site("")
    study = study_of({"chol": {"bounds": [1, 9], "from_data": True}, "sex": {"categories": [0, 1]}})
    saved(tmp_path, study.to_toml(), "study.toml")
    saved(tmp_path, "Cholesterin;Geschlecht\nhoch;m\n5;d\n6;w\n")
    done = subprocess.run(
        [sys.executable, "-m", "veilcluster", "check"], capture_output=True, text=True
    )
    assert done.returncode == 2
    for part in "from_data", "`hoch` is not a number", "`d` is not one of":
        assert part in done.stderr


PEOPLE = "".join(f"P{n},{'fm'[n % 2]},{['flu', 'hiv', 'cold'][n % 3]},{n}0\n" for n in range(40))


@pytest.mark.parametrize(
    "content",
    [
        f"Alice,f,hiv,\n{PEOPLE}",
        f"Alice,F,rare,NA\n{PEOPLE}",
        f"Alice,x,rare,\n{PEOPLE}",
        f"Alice,f,rare,<5\n{PEOPLE}",
        "Alice,f,rare\n" + "Bob,m,flu\nEve,f,cold\n" * 9,
        "Alice,f,0,1\n" + "Bob,m,3,2\nEve,f,4,7\n" * 9,
    ],
)
def test_a_person_s_row_never_names_the_columns(tmp_path, content):
    with pytest.raises(InputError, match="line 1 may be a header or data") as caught:
        draft(tmp_path, content)
    assert "Alice" not in str(caught.value)


def test_sodium_is_a_name_even_above_missing_values(tmp_path):
    assert "Na" in draft(tmp_path, "age,Na\n50,140\n60,NA\n70,135\n55,138\n").columns


def test_check_says_how_many_blank_rows_it_skipped(site, tmp_path):
    site(", multiply = 38.67")
    saved(tmp_path, "Cholesterin;Geschlecht\n5,2;m\n;\n\n6,1;w\n")
    assert "2 blank rows were skipped and not numbered" in run("check")


def test_check_notices_another_unit_that_stays_within_the_bounds(site, tmp_path):
    saved(tmp_path, "Cholesterin;Geschlecht\n" + "5,2;m\n;w\n6,1;w\n" * 10)
    assert "`chol` spans only 2.9%" in run("check", "--site", site(", multiply = 17.4"))
    assert "Warning" not in run("check", "--site", site(", multiply = 38.67"))


def test_init_points_out_a_number_that_may_mean_no_value(tmp_path):
    table = saved(tmp_path, "sbp,age,kg\n120,99,999\n-999,20,60\n140,85,80\n")
    output = run("init", table, "-k", 2, "--out", tmp_path / "study.toml")
    assert "`sbp` holds -999" in output
    assert "`kg` holds 999" in output
    assert "`age`" not in output


def test_predict_warns_of_another_unit_and_writes_utf_8_in_any_locale(tmp_path):
    study = study_of({"x": {"bounds": [0, 1]}}, id="id")
    arrays = {"fill": np.zeros(1), "scales": np.ones(1), "centres": np.array([[-1.0], [1.0]])}
    model = Model(study="s", private=True, columns=study.columns, table=study.table, **arrays)
    paths = [
        saved(tmp_path, model.model_dump_json(), "model.json"),
        saved(tmp_path, "id,x\nŁ1,0\nŁ2,55\n"),
    ]
    done = CliRunner(charset="cp1252").invoke(app, ["predict", *map(str, paths)])
    assert done.stdout_bytes.decode() == "id,cluster\nŁ1,0\nŁ2,1\n"
    assert "50.0% of `x` lies outside its bounds" in done.stderr
