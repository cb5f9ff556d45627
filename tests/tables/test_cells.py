"""Cells, names and ids: what they mean, and what is refused."""

import traceback
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tables.samples import one_column, refusal, saved, study_of
from veil_core.errors import InputError
from veil_core.settings import validated
from veil_party.tables import (
    ColumnSource,
    TableFormat,
    ids,
    opening,
    read_table,
    read_text_column,
    store,
)

NUMBER = {"bounds": [-1e7, 1e7]}
DATE = {"bounds": ["1900-01-01", "2100-01-01"]}
NAN = np.nan


def mapped(**settings):
    return {"x": ColumnSource(**settings)}


def days(*parts):
    return (date(*parts) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("separator", "cells", "numbers"),
    [
        (",", ["1.234", "2.345"], [1.234, 2.345]),
        (",", ["1,234", "12,345.6"], [1234, 12345.6]),
        (",", ["1,234", "1,234,567"], [1234, 1234567]),
        (";", ["1,234", "0,5"], [1.234, 0.5]),
        (";", ["1.234", "0.5"], [1.234, 0.5]),
        (";", ["1.234", "1.234,5"], [1234, 1234.5]),
        (";", ["1.5", "2,5"], [1.5, 2.5]),
        (",", ["+1", ".5", "5.", "1E3", "−2", "１２"], [1, 0.5, 5, 1000, -2, 12]),
        (",", ["(2.5)", "2.5-", "TRUE", "1,23,456.5"], [-2.5, -2.5, 1, 123456.5]),
        (",", ["", "-", "None", "unknown", "nan", "#DIV/0!", "1"], [NAN] * 6 + [1]),
    ],
)
def test_numbers(tmp_path, separator, cells, numbers):
    assert_array_equal(one_column(tmp_path, cells, NUMBER, separator), numbers)


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (",", ["7", "1,234"]),
        (",", ["7.5", "1,234"]),
        (",", ["1.234,5", "1.234"]),
        (";", ["7", "1,234"]),
        (";", ["7", "1.234"]),
        (";", ["7,5", "1.234"]),
        ("\t", ["7", "1.234"]),
    ],
)
def test_a_number_with_two_readings_needs_the_decimal_mark(tmp_path, separator, cells):
    with pytest.raises(InputError, match=r"row 2 \(line 3\), column `x`.*--decimal"):
        one_column(tmp_path, cells, NUMBER, separator)
    for mark in ".,":
        read = one_column(tmp_path, cells, NUMBER, separator, format=TableFormat(decimal=mark))
        assert read[1] == (1.234 if mark in cells[1] else 1234)


@pytest.mark.parametrize(
    "cell",
    ["inf", "-Infinity", "1e999", "<5", "1_0", "10²", "1 2", "1.2.3", "5%", "0x1F"],
)
@pytest.mark.parametrize("separator", ",;")
def test_anything_else_is_not_a_number(tmp_path, cell, separator):
    with pytest.raises(InputError, match=r"row 2 \(line 3\), column `x`: the cell is not a"):
        one_column(tmp_path, ["1", cell], NUMBER, separator)


def test_missing_codes_apply_before_units_are_converted(tmp_path):
    cells = ["0.0", "-999", "99", "n.d.", "<5", "2"]
    source = mapped(multiply=10, add=1, missing=["N.D.", 99], values={"<5": 2.5})
    column = NUMBER | {"missing": [0]}
    read = one_column(tmp_path, cells, column, sources=source, missing=[-999])
    assert_array_equal(read, [NAN, NAN, NAN, NAN, 26, 21])
    read = one_column(
        tmp_path, cells[:2] + cells[5:], column, sources=mapped(add=-2), missing=[-999]
    )
    assert_array_equal(read, [NAN, NAN, 0])


def test_a_cell_in_another_unit_is_refused(tmp_path):
    column = NUMBER | {"unit": "kg"}
    with pytest.raises(InputError, match="row 2"):
        one_column(tmp_path, ["70 kg", "154 lb"], column)
    with pytest.raises(InputError, match="row 1"):
        one_column(tmp_path, ["70 kg"], column, sources=mapped(multiply=0.4536))


def test_categories(tmp_path):
    codes = {"categories": [0, 1]}
    assert_array_equal(one_column(tmp_path, ["1.0", "00", "1,0", "TRUE"], codes), [1, 0, 1, 1])
    swapped = mapped(values={"1": 0, "2": 1, "W": 1})
    assert_array_equal(one_column(tmp_path, ["1", "2.0", " w"], codes, sources=swapped), [0, 1, 1])
    listed = {"categories": ["NA", "none", 0]}
    read = one_column(tmp_path, ["NA", "None", "0", "n/a"], listed, missing=[0])
    assert_array_equal(read, [0, 1, 2, NAN])
    with pytest.raises(InputError, match=r"row 2 .* categories \(`0`, `1`\)"):
        one_column(tmp_path, ["1", "2"], codes)
    with pytest.raises(InputError, match="maps `m` to `3`"):
        one_column(tmp_path, ["1"], codes, sources=mapped(values={"m": 3}))


def test_dates(tmp_path):
    cells = ["20240201", "2024/2/1", "1st Feb 2024", "01/02/2024 9:30 pm", "13/02/2024", "1.1.1900"]
    read = one_column(tmp_path, cells, DATE | {"missing": ["1900-01-01"]})
    assert_array_equal(read, [days(2024, 2, 1)] * 4 + [days(2024, 2, 13), NAN])
    read = one_column(tmp_path, ["01/02/24"], DATE, sources=mapped(date_format="%m/%d/%y"))
    assert read == [days(2024, 1, 2)]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024"], "day first or month first"),
        (["13/02/2024", "02/13/2024"], "day first or month first"),
        (["31-Jan-24"], "without its century"),
        (["2023-02-29"], "not a day of the calendar"),
        (["45000"], "format the column as dates"),
    ],
)
def test_a_date_is_never_guessed(tmp_path, cells, cause):
    with pytest.raises(InputError, match=cause):
        one_column(tmp_path, cells, DATE)


@pytest.mark.parametrize(
    "entry",
    [{"absent": True, "from": "x"}, {"multiply": 0}, {"date_format": "dd/mm/yyyy"}, {"form": "x"}],
)
def test_a_senseless_column_source_is_refused(entry):
    with pytest.raises(InputError, match=r"site\.toml"):
        validated(ColumnSource, entry, "site.toml")


CLINIC = study_of(
    {
        "age": {"bounds": [0, 100]},
        "sbp": {"bounds": [80, 200]},
        "smoker": {"categories": ["never", "former", "current"]},
    }
)


def test_columns_are_matched_by_name_and_levels_come_from_the_study(tmp_path):
    aligned = saved(tmp_path, "age,sbp,smoker\n50,140,current\n25,80,never\n", "a.csv")
    turned = saved(tmp_path, "smoker,sbp,age\ncurrent,140,50\nnever,80,25\n", "b.csv")
    expected = [[0, 0, 0, 0, 0.5**0.5], [-0.5, -1, 0.5**0.5, 0, 0]]
    for path in aligned, turned:
        assert_allclose(read_table(path, CLINIC).features, expected, atol=1e-7)


def test_names_that_differ_in_spacing_never_share_a_column(tmp_path):
    study = study_of({"a b": NUMBER, "a_b": NUMBER})
    assert read_table(saved(tmp_path, "a_b,a b\n1e7,0\n"), study).features.tolist() == [[0, 1]]
    assert "both match column 1" in refusal(saved(tmp_path, "a_b,c\n1,2\n"), study)


def test_a_column_is_missing_only_if_the_site_says_so(tmp_path):
    path = saved(tmp_path, "Alter,smoker\n50,never\n200,\n")
    age = {"age": ColumnSource.model_validate({"from": "Alter"})}
    assert "no column is named `sbp`" in refusal(path, CLINIC, age)
    assert "`spb`, which the study does not have" in refusal(path, CLINIC, {"spb": ColumnSource()})
    table = read_table(path, CLINIC, age | {"sbp": ColumnSource(absent=True)})
    assert np.isnan(table.features[:, 1]).all()
    assert table.missing == {"age": 0, "sbp": 1, "smoker": 0.5}
    assert table.clipped == {"age": 0.5, "sbp": 0, "smoker": 0}
    assert table.outcomes.shape == (2, 0)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_an_error_names_the_place_but_not_the_cell(tmp_path, suffix):
    marker = "CANARY-" + "7431"
    frame = pd.DataFrame({"age": ["50", marker], "sbp": [90, 95], "smoker": [marker, "never"]})
    path = tmp_path / f"table.{suffix}"
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    with pytest.raises(InputError, match=r"row 2.*column `age`.*\n.*row 1.*`smoker`") as caught:
        read_table(path, CLINIC)
    assert caught.value.__cause__ is caught.value.__context__ is None
    assert marker not in "".join(traceback.format_exception(caught.value))
    assert marker in refusal(path, CLINIC, quote_cells=True)


def test_all_problems_come_at_once_and_stay_short(tmp_path):
    rows = "".join(f"x{number},never\n" for number in range(1000))
    path = saved(tmp_path, f"age,smoker\n1,\x1b[2J\n{rows}1\n")
    message = refusal(path, CLINIC, quote_cells=True)
    for part in "`sbp`", "row 1002 (line 1003) should have", "995 more like it", r"`\x1b[2J`":
        assert part in message
    assert len(message.splitlines()) == 8


VISITS = "id,x,ward\n007,1,a\n7,2,B\n007 ,3,b\nNA,4,c\n007,5,d\n"


def test_repeated_and_missing_ids_are_refused(tmp_path):
    message = refusal(saved(tmp_path, VISITS + ",6,e\n"), study_of({"x": NUMBER}, id="id"))
    assert "row 3, column `id`: the id repeats that of row 1" in message
    assert "row 6 (line 7), column `id`: the id is missing" in message


@pytest.mark.parametrize(
    ("rule", "rows", "ids", "wards"),
    [
        ("first", [1, 2, 4], ["007", "7", "NA"], "aBc"),
        ("last", [2, 4, 5], ["7", "NA", "007"], "Bcd"),
    ],
)
def test_a_rule_keeps_one_row_for_each_person(tmp_path, rule, rows, ids, wards):
    study = study_of({"x": {"bounds": [0, 4]}}, id="id", repeated_ids=rule)
    path = saved(tmp_path, VISITS)
    table = read_table(path, study)
    assert (table.row_numbers.tolist(), list(table.ids), table.repeated) == (rows, ids, 2)
    assert_array_equal(table.features[:, 0], np.minimum(rows, 4) / 2 - 1)
    assert table.clipped["x"] == (rule == "last") / 3
    assert "".join(read_text_column(path, "Ward", study.table)) == wards
    assert "the id is missing" in refusal(saved(tmp_path, VISITS + ",6,e\n"), study)


def test_ids_that_were_stored_as_floats_lose_their_point():
    frame = pd.DataFrame({"id": [12345678901234.0, 2.0], "x": [1, 2]})
    table = read_table(frame, study_of({"x": NUMBER}, id="id"))
    assert list(table.ids) == ["12345678901234", "2"]


@pytest.mark.parametrize("rule", ["refuse", "first", "last"])
def test_repeats_are_found_among_ids_that_are_read_back_from_a_file(monkeypatch, rule):
    monkeypatch.setattr(store, "LARGEST_IDS_IN_MEMORY", 500)
    monkeypatch.setattr(opening, "BATCH_CELLS", 128)
    monkeypatch.setattr(ids, "MOST_COMPARED_AT_ONCE", 100)
    people = pd.Series([f"é{number}" for number in np.random.default_rng(0).integers(0, 400, 500)])
    frame = pd.DataFrame({"id": people, "x": 1})
    study = study_of({"x": NUMBER}, id="id", repeated_ids=rule)
    if rule == "refuse":
        assert f"(and {people.duplicated().sum() - 5} more like it)" in refusal(frame, study)
    else:
        table, kept = read_table(frame, study), people.drop_duplicates(keep=rule)
        assert (list(table.ids), list(table.row_numbers - 1)) == (list(kept), list(kept.index))
        assert list(table.ids[np.array([200, 3])]) == list(kept.iloc[[200, 3]])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["NA", "1e+05", "NA"], "row 3, column `id`: the id is missing"),
        (["--", "Missing", "Missing"], "row 3, column `id`: the id is missing"),
        (["1e+05", "1.23457E+11"], "row 2, column `id`: the id has been rounded"),
        ([1.0, 12345678901234567891.0], "row 2, column `id`: the id has been rounded"),
    ],
)
def test_people_who_lost_their_ids_are_not_taken_for_one(cells, cause):
    study = study_of({"x": NUMBER}, id="id", repeated_ids="last")
    assert refusal(pd.DataFrame({"id": cells, "x": 1}), study).startswith(f"data frame: {cause}")


def test_options_override_only_what_they_say():
    site = TableFormat(decimal=",", sheet="a", row_by_row=True)
    assert site.overridden_by(TableFormat(sheet="b")) == site.model_copy(update={"sheet": "b"})
