"""However a table is saved, it gives the clean file's values or a message."""

import csv
import gzip
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from tables.samples import patients, refusal, saved, study_of, true_values
from veil_core.study import Table
from veil_party.tables import (
    TableFormat,
    delimited,
    draft_columns,
    opening,
    read_columns,
    read_table,
    store,
)

FRAME = patients()
STUDY = study_of(id="id")
XY = study_of({"x": {"bounds": [0, 100]}, "y": {"bounds": [0, 100]}})


def text(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def grouped(marks):
    swap = str.maketrans(",.", marks)
    return FRAME.assign(cost=[f"{cost:,.2f}".translate(swap) for cost in FRAME["cost"]])


WAYS = {
    "clean": text(),
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "commas and quoted decimal commas": text(decimal=","),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" ", na_rep="NA"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "space after separators": text(sep=";", quoting=csv.QUOTE_ALL).replace(";", "; "),
    "padded": text(sep=";").replace(";", "  ;\u00a0"),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "CR CR LF": text(lineterminator="\r\r\n"),
    "no last line end": text().rstrip(),
    "BOM": text().encode("utf-8-sig"),
    "UTF-16": text(sep="\t").encode("utf-16"),
    "Windows-1252": text().encode("cp1252"),
    "decomposed accents": text().replace("ö", "o\u0308"),
    "upper case": text().upper(),
    "names as words": text().replace("body_mass", "Body Mass "),
    "title": "Patients, all wards\n\n" + text(),
    "padded title": "Patients,,,,,,\nExported,2024-05-01,,,,,\n,,,,,,\n" + text(),
    "separator line": "sep=;\n" + text(sep=";"),
    "group names": ",Person,,,Habits,,\n" + text(),
    "blank rows": text().replace("\n0002", "\n\n  \n,,,,,,\n0002") + ",,,,,,\n\n",
    "trailing empty columns": text(lineterminator=",,,\n"),
    "trailing separator on rows only": text(lineterminator=",\n").replace(",\n", "\n", 1),
    "index column": text(index=True),
    "reversed columns": text(FRAME.iloc[:, ::-1]),
    "notes of several lines": text(FRAME.assign(notes='said "no",\nthen left')),
    "thousands commas": text(grouped(",.")),
    "thousands points": text(grouped(".,"), sep=";", decimal=","),
    "thousands spaces": text(grouped("\u202f,"), sep=";", decimal=","),
    "thousands apostrophes": text(grouped("'.")),
    "exponents": text(float_format="%.10e"),
    "units": text(FRAME.assign(body_mass=FRAME["body_mass"].map("{} kg".format, "ignore"))),
    **{f"missing as {gap}": text(na_rep=gap) for gap in ("NA", " n/a", "NULL", "?", ".", "#N/A")},
    **{
        f"dates as {form}": text(date_format=form)
        for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%B %d, %Y", "%FT23:30:00-05:00")
    },
}


def assert_reads_back(source, frame=FRAME, **options):
    read = read_columns(source, STUDY.columns, STUDY.table, **options)
    assert_array_equal(read.values, true_values(frame))
    assert list(read.ids) == frame["id"].tolist()
    assert read.row_numbers.tolist() == list(range(1, len(frame) + 1))


@pytest.mark.parametrize("way", WAYS)
def test_a_text_file_reads_and_drafts_like_the_clean_one(tmp_path, way):
    path = saved(tmp_path, WAYS[way])
    assert_reads_back(path)

    def ranges(path):
        columns = draft_columns([path], Table(id="id")).columns.values()
        return sorted((column.kind, column.low, column.high) for column in columns)

    assert ranges(path) == ranges(saved(tmp_path, text(), "clean.csv"))


def test_parquet_excel_and_frames_agree_whatever_the_file_is_called(tmp_path):
    FRAME.astype({"smoker": "category"}).to_parquet(tmp_path / "parquet.csv")
    FRAME.to_excel(tmp_path / "book.xlsx", index=False, startrow=2, startcol=1)
    assert_reads_back(tmp_path / "parquet.csv")
    assert_reads_back(tmp_path / "book.xlsx")
    assert_reads_back(FRAME.set_index("id"))
    assert_reads_back(FRAME.convert_dtypes())
    assert_reads_back(FRAME.assign(admitted=FRAME["admitted"].dt.tz_localize("Asia/Tokyo")))
    assert_reads_back(FRAME.astype(object).fillna("n/a"))


def test_typed_numbers_are_not_subject_to_the_decimal_mark(tmp_path):
    comma = TableFormat(decimal=",")
    mixed = pd.DataFrame({"x": [1.234, "2,5"], "y": [1, 2]})
    mixed.to_excel(tmp_path / "book.xlsx", index=False)
    exact = pa.table({"x": [Decimal("1.234"), Decimal("2.5")], "y": [1, 2]})
    pq.write_table(exact, tmp_path / "exact.parquet")
    for source in mixed, tmp_path / "book.xlsx", tmp_path / "exact.parquet":
        read = read_columns(source, XY.columns, XY.table, format=comma)
        assert read.values[:, 0].tolist() == [1.234, 2.5]


def test_float32_cells_match_codes_and_categories():
    study = study_of(
        {"x": {"bounds": [0, 1], "missing": [99.9]}, "y": {"categories": [0.1, 0.125]}}
    )
    frame = pd.DataFrame({"x": [99.9, 0.5], "y": [0.125, 0.1]}, dtype="float32")
    read = read_columns(frame, study.columns, study.table)
    assert_array_equal(read.values, [[np.nan, 1], [0.5, 0]])


def test_the_sheet_is_found_by_its_columns_or_asked_for(tmp_path):
    path, other = tmp_path / "book.xlsx", patients(seed=1)
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"term": ["a", "b"], "meaning": ["c", "d"]}).to_excel(book, sheet_name="Key")
        FRAME.to_excel(book, sheet_name="2023")
    assert_reads_back(path)
    with pd.ExcelWriter(path, mode="a") as book:
        other.to_excel(book, sheet_name="2024")
    assert "`2023` or `2024`" in refusal(path, STUDY)
    assert_reads_back(path, other, format=TableFormat(sheet="2024"))
    assert "no such sheet" in refusal(path, STUDY, format=TableFormat(sheet="2025"))


@pytest.mark.parametrize("above", ["", "Ward 3\n\n", "Ward 3,,,,\n", "a,b,c,d,e\n"])
def test_a_file_without_a_header_takes_the_studys_names(tmp_path, above):
    study = study_of({"b": {"bounds": [0, 9]}, "c": {"bounds": [0, 9]}}, names=list("abcde"))
    path = saved(tmp_path, above + "7,2,3,1,1\n4,?,6,1,1\n5,8,9,1,1\n")
    read = read_columns(path, study.columns, study.table)
    assert_array_equal(read.values, [[2, 3], [np.nan, 6], [8, 9]])


ROWS = "".join(f"{n},{n % 7},a\n" for n in range(10, 20))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"x,y,z\n{ROWS}1,5,2,a\n", "row 11 (line 12) should have 3 cells and has 4"),
        (f"x,y,z\n{ROWS}1,5,2,\n", "row 11 (line 12) should have 3 cells and has 4"),
        (f"x,y,z\n\n1,2\n{ROWS}", "row 1 (line 3) should have 3 cells and has 2"),
        (f'x,y,z\n1,2,"a\n{ROWS}', "row 1 (line 2) opens a quote"),
        (f'x,y,z\n1,2,"a\n3,4,b\n5,6,c"\n{ROWS}', "row 1 (line 2) opens a quote"),
        (f"x,y,z\n{ROWS}145,29,\n", "row 11 (line 12) looks like a totals row"),
        ("z,x,y\na,1,2\nb,3,4\nTotal,,6\n", "row 3 (line 4) looks like a totals row"),
        ("z,x,y\na,1,2\nb,3,4\nSource: ward 3,,\n", "row 3 (line 4) looks like a note"),
        (f"x,y,z\n{ROWS},,\n,,confidential\n", "row 11 (line 13) looks like a note"),
        ("z,x,y\na,1,2\nb,3,4\nMean,9,9\nSD,1,1\n", "row 3 (line 4) looks like a totals row"),
        ("z,x,y\na,1,2\nb,3,4\nTotal,4,6\nN,2,2\n", "row 3 (line 4) looks like a totals row"),
        ("z,x,y\na,1,2\nb,3,4\nSubtotal,4,6\nc,1,1\n", "row 3 (line 4) looks like a totals row"),
        ("z,x,y\nTOTAL,4,6\na,1,2\nb,3,4\nc,,\n", "row 1 (line 2) looks like a totals row"),
        ("z,x,y\na,1,2\nb,2,2\nc,2,3\nMean,1.7,2.3\nd,,\n", "row 4 (line 5) looks like a totals"),
        (f"x,y,z\ncm,kg,\n{ROWS}", "row 1 (line 2), column `x`"),
        (f"x,y,z\n{ROWS}x,y,z\n{ROWS}", "row 11 (line 12), column `x`"),
        (f"1,2,a\n3,4,b\nx,y,z\n{ROWS}", "line 1 is data above the header"),
        (f"x,y,x\n{ROWS}", "columns 1 and 3 are all named `x`"),
        (f"x,y,z\n---,---,---\n{ROWS}", "line 2 only underlines the header"),
        ("x  y  z  \n" + "1  2  3  \n" * 9 + "1     3  \n", "row 10 (line 11) should have 3"),
        ("x,y\n" + "1,2,\n" * 200 + "1,5,2\n", "row 201 (line 202) should have 2 cells and has 3"),
        ("x\ty\tz\n" + "".join(f"{n}\t5\t6\t\n" for n in range(1, 30)), "row.names = FALSE"),
        ("<table><tr><td>x</td><td>y</td></tr></table>", "save it as CSV"),
        ('{"x":1,"y":2}\n' * 3, "save it as CSV"),
        (ROWS, "has no header row"),
        ("x,y\n", "has no data rows"),
        ("\n \n", "is empty"),
        ("", "is empty"),
        ("x,y\n" + "1" * 13_000_000, "has a line over"),
        ("x," * 30_000 + "y\n", "more than 20,000 columns"),
        (gzip.compress(b"x,y\n1,2\n", mtime=0), "without compression"),
        (b"PAR1\x15\x00 cut short", "damaged or cut short"),
        (b"PK\x03\x04 cut short", "not a workbook"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_what_cannot_be_trusted_is_refused_with_its_place(tmp_path, content, cause):
    path = saved(tmp_path, content)
    message = refusal(path, XY)
    assert cause in message
    assert message.startswith(f"{path}: ")


def test_a_path_that_is_no_file_is_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.csv", XY)
    assert "is a folder" in refusal(tmp_path, XY)


def test_numbered_rows_may_end_in_a_separator_if_their_number_is_an_id(tmp_path):
    path = saved(tmp_path, "id,x,y\n" + "".join(f"{n},50,0,\n" for n in range(1, 30)))
    assert read_table(path, XY).features.tolist() == [[0, -1]] * 29


def test_a_last_row_without_values_is_kept(tmp_path):
    assert len(read_table(saved(tmp_path, "z,x,y\np1,1,2\np2,3,4\np3,,\n"), XY).features) == 3


def test_a_category_called_total_is_not_a_totals_row(tmp_path):
    study = study_of({"knee": {"categories": ["partial", "total"]}, "x": {"bounds": [0, 9]}})
    path = saved(tmp_path, "knee,x\npartial,1\npartial,2\ntotal,3\n")
    assert len(read_table(path, study).features) == 3


@pytest.mark.parametrize("word", ["Total", "Subtotal", "Mean", "N", "SD", "Max"])
def test_an_id_or_an_unused_category_may_be_spelt_like_a_summary(tmp_path, word):
    frame = patients(300)
    frame.loc[150, "id"] = word
    assert_reads_back(saved(tmp_path, text(frame)), frame)
    rows = np.random.default_rng(0).integers(0, 3, (300, 3))
    lines = "".join(f"{word if z else 'other'},{x},{y}\n" for z, x, y in rows)
    assert len(read_table(saved(tmp_path, f"z,x,y\n{lines}"), XY).features) == 300


def test_subtotals_are_found_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 700)
    group = "a,1,2\n" * 200 + "Subtotal,200,400\n"
    message = refusal(saved(tmp_path, f"z,x,y\n{group * 2}b,1,1\n"), XY)
    assert [line.split()[2] for line in message.splitlines()] == ["201", "402"]


@pytest.mark.parametrize("block", [8, 9, 10, 2**20])
def test_blank_rows_are_counted_but_not_the_empty_lines_at_the_end(tmp_path, monkeypatch, block):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    path = saved(tmp_path, "x,y\n1,2\n,\n3,4\n3,4\n\n\n5,6\n5,6\n5,6\n,\n\n\n")
    assert read_table(path, XY).blank == 4
    assert read_table(saved(tmp_path, "x,y\n1,2\n3,4\n\n\n"), XY).blank == 0


def test_a_workbook_has_blank_rows_counted_and_uncomputed_formulas_refused(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"sum": ["=1+1"]}).to_excel(book, sheet_name="notes", index=False)
        frame = pd.DataFrame({"x": [1, None, 3], "y": [2, None, 4], "z": ["=A2*2", None, 1]})
        frame.to_excel(book, sheet_name="data", index=False)
    assert read_table(path, XY).blank == 1
    message = refusal(path, study_of({"x": {"bounds": [0, 9]}, "z": {"bounds": [0, 9]}}))
    assert "cell C2 is a formula without a stored value; open the workbook" in message


@pytest.mark.parametrize("seed", range(20))
def test_rows_keep_their_values_and_places_across_blocks(tmp_path, monkeypatch, seed):
    random, frame = np.random.default_rng(seed), patients(200)

    def scattered(texts):
        return {int(random.integers(200)): random.choice(texts) for _ in range(random.integers(12))}

    monkeypatch.setattr(delimited, "BLOCK_BYTES", int(random.integers(1500, 4000)))
    blanks = scattered(["\n", " \n", ",,,,,,,\n"])
    notes, bad = scattered(["a\nb", '5" tall', "\n" * 300]), random.integers(200)
    rows = text(frame).splitlines()
    header, rows = rows[0] + ",notes\n", rows[1:]
    rows = [
        row + ',"{}"\n'.format(notes.get(n, "").replace('"', '""')) for n, row in enumerate(rows)
    ]
    for position, blank in blanks.items():
        rows[position] += blank
    assert_reads_back(saved(tmp_path, header + "".join(rows)), frame)
    rows[bad] = rows[bad].replace(",", ",x", 1)
    line = 2 + "".join(rows[:bad]).count("\n")
    message = refusal(saved(tmp_path, header + "".join(rows)), STUDY)
    assert f"row {bad + 1} (line {line}), column `age`" in message


def test_a_large_table_lives_in_a_file_that_has_no_name(tmp_path, monkeypatch):
    frame = patients(500)
    in_memory = read_table(frame, STUDY)
    monkeypatch.setattr(store, "LARGEST_IN_MEMORY", 5000)
    monkeypatch.setattr(opening, "BATCH_CELLS", 400)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    mapped = read_table(frame, STUDY)
    assert_array_equal(mapped.features, in_memory.features)
    assert mapped.missing == in_memory.missing
    assert not list(tmp_path.iterdir())
    if sys.platform == "linux":
        with open(f"/proc/{os.getpid()}/maps") as maps:  # noqa: PTH123
            assert any(str(tmp_path) in line and "(deleted)" in line for line in maps)


def test_clean_files_need_neither_pandas_nor_an_html_parser(tmp_path):
    plain = FRAME.assign(city="St. Gallen, CH")
    plain.to_parquet(tmp_path / "table.parquet")
    saved(tmp_path, text(plain))
    saved(tmp_path, STUDY.to_toml(), "study.toml")
    script = """
import sys, pathlib
from veil_core.study import read_study
from veil_party.tables import read_table, write_labels
for path in pathlib.Path().glob("table.*"):
    table = read_table(path, read_study(pathlib.Path("study.toml")))
    write_labels(pathlib.Path("labels.csv"), table, {"cluster": table.row_numbers})
    print(len(table.features), {"pandas", "bs4"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output == "30 set()\n" * 2
