import csv
import io

import numpy as np
from numpy.testing import assert_array_equal

from tables.samples import COLUMNS, patients, study_of, true_values
from veil_party.tables import Values, read_columns, write_labels, write_values, writing
from veil_party.tables.arrow import from_texts
from veil_party.tables.store import Ids


def test_written_values_come_back_exactly(tmp_path):
    odd = {"odd": {"categories": ["NA", 1.5, True, "1,234", "-"]}}
    study, frame = study_of(COLUMNS | odd, id="id"), patients()
    values = np.column_stack([true_values(frame), np.arange(30) % 5])
    values[:, 2] = np.random.default_rng(0).normal(size=30) * 1e6
    ids = Ids([from_texts(list(frame["id"]))])
    rows, path = np.arange(30)[::-1] * 3 + 1, tmp_path / "part.parquet"
    write_values(path, study.columns, values, ids, "id", rows)
    read = read_columns(path, study.columns, study.table)
    assert_array_equal(read.values, values)
    assert (list(read.ids), read.row_numbers.tolist()) == (list(frame["id"]), rows.tolist())


def test_labels_carry_the_inputs_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "ROWS_AT_ONCE", 2)
    table = Values(np.empty((3, 0)), None, np.array([2, 5, 9]))
    path = tmp_path / "labels" / "north.csv"
    write_labels(path, table, {"cluster": np.array([0, 1, 0]), "som_cluster": np.array([3, 4, 5])})
    assert path.read_text() == "row,cluster,som_cluster\n2,0,3\n5,1,4\n9,0,5\n"


def test_ids_stay_text_in_a_spreadsheet():
    harmless = ["007", "-12", 'a,"b"\nc', "Zoë"]
    formulas = ["=1+1", "+49", "@SUM(A1)", "-2+3", "-A1"]
    table = Values(
        np.empty((9, 0)), Ids(map(from_texts, [harmless, formulas])), np.arange(9), "=id"
    )
    file = io.BytesIO()
    write_labels(file, table, {"cluster": np.arange(9)})
    written = [row[0] for row in csv.reader(io.StringIO(file.getvalue().decode()))]
    assert written == ["'=id", *harmless, *(f"'{formula}" for formula in formulas)]
