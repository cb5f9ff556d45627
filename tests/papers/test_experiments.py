"""The experiments' measures, and the report that they make."""

import numpy as np
import pandas as pd
import pytest

from veil_coordinator.engine import LocalEngine
from veil_core.errors import InputError
from veil_party.gate.queries import Frame, Rows
from veil_party.tables import TableFormat
from veilcluster.experiments import datasets, evaluation, iris, plan, secrecy, transformations
from veilcluster.experiments.running import masked_in_order


@pytest.mark.usefixtures("seeded_noise")
def test_on_iris_the_swarm_s_own_choice_reaches_087_at_epsilon_4():
    assert iris.swarm_choice(4.0).tolist() == [False, False, False, True]
    assert iris.accuracy(iris.swarm_choice(4.0), 4.0, splits=300) >= 0.87
    assert iris.accuracy(np.ones(4, bool), 4.0, splits=30) < 0.65


def test_rows_come_back_in_order_with_the_published_noise():
    table = datasets.gaussian(20_000, 2, seed=0)
    query = Rows(frame=Frame(origin=np.zeros(2), matrix=np.eye(2)), radius=2)
    noise = masked_in_order(table, 8 / float(1 - iris.BASIS_PART_OF_ROWS), query) - table.rows
    assert np.abs(noise).mean() == pytest.approx(2 * 2 / 8, rel=0.05)  # range × columns / ε


@pytest.mark.parametrize("width", [2, 7])
@pytest.mark.parametrize("method", transformations.GEOMETRIC)
def test_a_geometric_transformation_hides_nothing(method, width):
    rng = np.random.default_rng(0)
    originals = rng.normal(size=(500, width))
    originals -= originals.mean(axis=0)
    matrix, offset = transformations.geometric(method, width, rng)
    sec, *recovered = secrecy.exposure(originals, originals @ matrix + offset, matrix, rng)
    assert recovered == pytest.approx([1, 1])
    assert (sec < 1e-20) == (method == "translation")


def test_the_measures_on_half_of_the_columns_times_three():
    rng, matrix = np.random.default_rng(0), 3 * np.eye(4)[:, :2]
    originals = rng.normal(size=(20_000, 4))
    sec, with_matrix, with_rows = secrecy.exposure(originals, originals @ matrix, matrix, rng)
    assert (sec, with_matrix) == pytest.approx((4, 0.5), abs=0.01)
    assert 0.3 < with_rows < with_matrix


@pytest.fixture
def own_table(tmp_path):
    drawn = datasets.gaussian(200, 3, seed=0)
    frame = pd.DataFrame(drawn.rows, columns=["a", "b", "c"]).assign(kind=drawn.classes)
    frame["ward"] = np.array(["east", "west", "north"])[np.arange(200) % 3]
    frame.loc[::17, "b"] = None
    frame.to_csv(tmp_path / "=<b>mine.csv", index=False)
    return tmp_path / "=<b>mine.csv"


@pytest.mark.usefixtures("seeded_noise")
def test_an_evaluation_writes_its_report_and_figures(own_table, tmp_path, monkeypatch):
    for name, value in {"SHIPPED": ("iris",), "SPLITS": 2, "SWARM_WIDTHS": (4, 6)}.items():
        monkeypatch.setattr(plan, name, value)
    tables = evaluation.own_tables([own_table], "kind", TableFormat())
    preset = plan.Preset("tiny", 1, (4, 8), (200, 400), 1, 1)
    evaluation.evaluate(preset, tables, LocalEngine(), tmp_path)

    page = (tmp_path / "report.html").read_text()
    assert page.count('class="chart"') == 6
    assert "&lt;b&gt;mine" in page
    assert "<b>mine" not in page
    secrecies = pd.read_csv(tmp_path / "secrecy.csv").set_index(["table", "method"])
    assert secrecies.notna().all(axis=None)
    assert len(secrecies.loc["'=<b>mine"]) == 10
    recovered = secrecies.loc["iris", "recovered_with_matrix"]
    assert recovered["PCA with shift"] > 0.9 > recovered["noisy rows, ε = 4"]
    assert len(pd.read_csv(tmp_path / "projection.csv")) == 6


@pytest.mark.parametrize(("label", "message"), [(None, "go together"), ("a", "2 to 100 classes")])
def test_a_table_needs_a_column_of_classes(own_table, label, message):
    with pytest.raises(InputError, match=message):
        evaluation.own_tables([own_table], label, TableFormat())
