import csv
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from veil_core.errors import InputError, Refused
from veil_party.ldp import release
from veil_party.site.ledger import Ledger
from veilcluster.cli import app

SMOKER = 'smoker = { categories = ["no", "yes"] }'
WARD = f"ward = {{ categories = {list(range(40))} }}"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepare(table, *columns, epsilon=1.0, cap=1e6, site="", study=""):
    pd.DataFrame(table).to_csv("table.csv", index=False)
    head = f'name = "survey"\nprivacy.epsilon = {epsilon}\n{study}\n[columns]\n'
    Path("study.toml").write_text(head + "\n".join(columns))
    Path("site.toml").write_text(
        f'name = "north"\ntable = "table.csv"\npolicy.total_epsilon = {cap}\n{site}'
    )


def run(*words):
    return CliRunner().invoke(app, ["ldp", *words], catch_exceptions=False).output


def randomize(out="reports.csv"):
    return run("randomize", "study.toml", "--out", out)


def estimate(*reports):
    run("estimate", "study.toml", *(reports or ["reports.csv"]), "--out", "results")
    counts = pd.read_csv("results/counts.csv", dtype={"category": str}, keep_default_na=False)
    return counts.set_index(["column", "category"])


def charges():
    with closing(Ledger(Path("ledger.sqlite"))) as ledger:
        return [charge.cost for charge in ledger.charges()]


def test_each_column_gets_its_mechanism_and_the_counts_come_back():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "name": "CANARY",
            "smoker": rng.choice(["no", "yes"], 20_000, p=[0.8, 0.2]),
            "ward": rng.geometric(0.3, 20_000).clip(max=39),
        }
    )
    prepare(table, SMOKER, WARD, epsilon=2.0)
    said = randomize()
    assert "smoker: 2 answers, randomised response, ε = 1\n" in said
    assert "ward: 40 answers, unary encoding, ε = 1\n" in said
    reports = pd.read_csv("reports.csv")
    assert list(reports) == ["smoker", "ward", "ldp_plan"]
    kept = np.e / (np.e + 1)
    assert (reports.smoker == "yes").mean() == pytest.approx(0.8 - 0.6 * kept, abs=0.025)

    found = estimate()
    truth = [(table[name].astype(str) == answer).sum() for name, answer in found.index]
    assert (abs(found["count"] - truth) < 6.5 * found.standard_error).all()
    yes = found.loc["smoker", "yes"]
    assert yes.standard_error == pytest.approx(135.7, abs=0.1)
    assert yes.high - yes.low == pytest.approx(2 * 1.96 * 135.7, abs=1)
    assert Path("results/histogram.html").read_text().count("<svg") == 2


def test_every_run_is_charged_and_the_cap_stops_it():
    prepare({"smoker": ["no", "yes"]}, SMOKER, epsilon=0.1, cap=0.3)
    for number in range(3):
        randomize(f"{number}.csv")
    with pytest.raises(Refused, match="cap"):
        randomize()
    assert not Path("reports.csv").exists()
    spent = [(cost.rho, cost.pure_epsilon, cost.neighbours) for cost in charges()]
    assert spent == [(0, Fraction(1, 10), "replace")] * 3


@pytest.mark.parametrize("limit", ['policy.columns = ["age"]', "policy.largest_epsilon = 0.5"])
def test_the_sites_policy_holds_here_too(limit):
    prepare({"smoker": ["no", "yes"]}, SMOKER, site=limit)
    with pytest.raises(Refused, match=limit.split()[0]):
        randomize()
    assert not Path("reports.csv").exists()


def test_the_charge_comes_before_the_first_report(monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    prepare({"smoker": ["no", "yes"]}, SMOKER)
    monkeypatch.setattr(release, "write_reports", full_disk)
    with pytest.raises(InputError, match="No space"):
        randomize()
    assert len(charges()) == 1
    assert not Path("reports.csv").exists()


@pytest.mark.parametrize(
    ("table", "column", "out", "message"),
    [
        ({"smoker": ["no", "CANARY"]}, SMOKER, "reports.csv", "row 2"),
        ({"smoker": ["no", ""], "other": 1}, SMOKER, "reports.csv", "row 2.*missing"),
        ({"smokes": ["no"]}, SMOKER, "reports.csv", "no column is named `smoker`"),
        ({"age": [1, "CANARY"]}, "age = { bounds = [0, 9] }", "reports.csv", "row 2"),
        ({"age": [1]}, "age = { bounds = [0, 9], from_data = true }", "reports.csv", "from data"),
        ({"one": [1]}, "one = { categories = [1] }", "reports.csv", "two categories"),
        ({"smoker": ["no"]}, SMOKER, "table.csv", "exists"),
        ({"smoker": ["no"]}, SMOKER, "table.csv/reports.csv", "cannot be written"),
        ({"smoker": ["no"]}, SMOKER, "ledger.sqlite", "ledger.sqlite"),
    ],
)
def test_a_fault_stops_the_run_before_it_costs_or_writes_anything(table, column, out, message):
    prepare(table, column)
    with pytest.raises(InputError, match=message) as refusal:
        randomize(out)
    assert "CANARY" not in str(refusal.value)
    assert not Path("reports.csv").exists()
    assert not charges()


def test_neither_the_order_nor_the_id_leaves_and_a_person_reports_once():
    table = {"id": [*range(200), 0], "smoker": ["no"] * 100 + ["yes"] * 101}
    prepare(table, SMOKER, epsilon=50.0, study='table = { id = "id", repeated_ids = "first" }')
    randomize()
    reports = pd.read_csv("reports.csv")
    assert list(reports) == ["smoker", "ldp_plan"]
    assert sorted(reports.smoker) == table["smoker"][:200] != list(reports.smoker)


def test_numbers_and_dates_are_binned_and_declared_gaps_are_an_answer():
    table = {
        "Alter": [-5, 9.9, 10, 250, ""],
        "seen": ["2020-01-01", "2020-01-10", "2020-01-11", "2020-04-10", "2020-04-10"],
        "dose": [1, 2, 20, 2e5, 1e10],
    }
    columns = (
        'age = { bounds = [0, 100], missing = [""], weight = 3 }',
        "seen = { bounds = [2020-01-01, 2020-04-10] }",
        'dose = { bounds = [1, 1e10], scale = "log" }',
    )
    prepare(table, *columns, epsilon=150.0, site='columns.age.from = "Alter"')
    randomize()
    counts = estimate()["count"]
    assert counts[counts != 0].to_dict() == {
        ("age", "below 10"): 2,
        ("age", "[10, 20)"): 1,
        ("age", "from 90"): 1,
        ("age", "(missing)"): 1,
        ("seen", "below 2020-01-11"): 2,
        ("seen", "[2020-01-11, 2020-01-21)"): 1,
        ("seen", "from 2020-03-31"): 2,
        ("dose", "below 10"): 2,
        ("dose", "[10, 100)"): 1,
        ("dose", "[100000, 1000000)"): 1,
        ("dose", "from 1000000000"): 1,
    }


def test_reports_of_several_sites_add_up_but_not_twice():
    prepare({"smoker": ["no"] * 150 + ["yes"] * 50}, SMOKER, epsilon=50.0)
    randomize("north.csv")
    randomize("south.csv")
    assert list(estimate("north.csv", "south.csv")["count"]) == [300, 100]
    Path("copy.csv").write_bytes(Path("north.csv").read_bytes())
    with pytest.raises(InputError, match="same reports"):
        estimate("north.csv", "south.csv", "copy.csv")
    Path("joined.csv").write_text(Path("north.csv").read_text() + Path("south.csv").read_text())
    with pytest.raises(InputError, match="repeats its header"):
        estimate("joined.csv")


@pytest.mark.parametrize("column", [SMOKER, WARD])
def test_a_copy_that_was_saved_in_another_way_does_not_count_twice(column):
    prepare({"smoker": ["no", "yes"] * 100, "ward": 1}, column)
    randomize()
    randomize("others.csv")
    estimate("reports.csv", "others.csv")
    pd.read_csv("reports.csv").to_csv("copy.csv", sep=";", lineterminator="\r\n")
    with pytest.raises(InputError, match="same reports"):
        estimate("reports.csv", "copy.csv")


def test_reports_are_read_only_under_the_plan_that_made_them():
    table = {"smoker": ["no", "yes"], "ward": [1, 2]}
    prepare(table, SMOKER, WARD)
    randomize()
    with pytest.raises(InputError, match="ldp_plan"):
        estimate("table.csv")
    reports = pd.read_csv("reports.csv")
    for name, cell in (("smoker", "perhaps"), ("ward", "[0,1]"), ("ward", str([2] * 40))):
        reports.assign(**{name: [reports[name][0], cell]}).to_csv("edited.csv", index=False)
        with pytest.raises(InputError, match=f"row 2.*`{name}`"):
            estimate("edited.csv")
    prepare(table, SMOKER, WARD, epsilon=1.1)
    with pytest.raises(InputError, match="another ε"):
        estimate()


def test_users_text_stays_text():
    answers = ["=1+1", "<script>x</script>", 'a,"b"', "-"]
    prepare({"=q": answers}, f'"=q" = {{ categories = {answers} }}', epsilon=50.0)
    randomize()
    assert list(estimate()["count"]) == [1, 1, 1, 1]
    assert "<script>" not in Path("results/histogram.html").read_text()
    for name in ("reports.csv", "results/counts.csv"):
        cells = [cell for row in csv.reader(Path(name).read_text().splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)


def check():
    return CliRunner().invoke(app, ["check"], catch_exceptions=False).output


@pytest.mark.parametrize(
    ("table", "site", "message"),
    [
        ("smoker\nyes\nno\n", "columns.Smoker.values = { yes = 'no' }", "maps `Smoker`"),
        ("smoker\nyes\n\nno\n", "", "line 3 is blank"),
        ("smoker\nyes\nno\n\n", "", "line 4 is blank"),
        ("smoker,ward\nyes,1\n,\nno,2\n", "", "line 3 is blank"),
    ],
)
def test_what_would_bias_the_counts_is_refused_at_no_cost(table, site, message):
    prepare({}, SMOKER, site=site, study='table.missing = [""]')
    Path("table.csv").write_text(table)
    for command in randomize, check:
        with pytest.raises(InputError, match=message):
            command()
    assert not charges()


def test_check_takes_a_local_study_and_an_empty_line_is_no_person_in_a_wider_table():
    prepare({}, SMOKER)
    Path("table.csv").write_text("smoker,ward\nyes,1\n\nno,2\n")
    assert "The table fits" in check()
    assert "Wrote 2 reports" in randomize()
