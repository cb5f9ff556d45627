import csv
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from veil_core.errors import InputError
from veil_party.hiding import files
from veilcluster.cli import app

BASKETS = [["tea", "milk"]] * 5 + [["tea", "jam", "café"]] * 4 + [["milk", "jam"]] * 4 + [["jam"]]
HIDDEN = BASKETS[1:]
PAIRS = [(f"{number:03}", item) for number, basket in enumerate(BASKETS) for item in basket]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(rows, separator=" ", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def hide(baskets, *options, sensitive="tea milk", support="1/3", out="out"):
    if baskets is not None:
        Path("baskets").write_bytes(baskets if isinstance(baskets, bytes) else baskets.encode())
    Path("secrets").write_text(sensitive)
    words = ["baskets", "--sensitive", "secrets", "--min-support", support, "--out", out, *options]
    return CliRunner().invoke(app, ["hide", *words], catch_exceptions=False).output


def written():
    return Path("out").read_text()


def test_it_reports_its_measures_and_its_limits():
    said = " ".join(hide(lines(BASKETS)).split())
    assert "Deleted transactions 1 Removed items 0 Hiding failure 0 Missing itemsets 0" in said
    assert "Artificial itemsets 0 Dissimilarity 0.0714 Fitness 0.00" in said
    assert "not differential privacy" in said


@pytest.mark.parametrize("separator", [" ", ",", ";", "\t", "|"])
@pytest.mark.parametrize(
    ("end", "encoding"),
    [("\n", "utf-8"), ("\r\n", "utf-8-sig"), (" \n\n", "cp1252"), ("\r", "utf-16")],
)
def test_one_transaction_a_line_however_it_was_saved(separator, end, encoding):
    hide(lines(BASKETS, separator, end).encode(encoding))
    assert written() == lines(HIDDEN, separator)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("title", ["", "Sales in March\n\n"])
def test_a_table_of_transaction_and_item_in_any_order(separator, title):
    pairs = sorted(PAIRS, key=lambda pair: pair[1])
    rows = [("Item", "price", "Transaction ID"), *((item, "1", id_) for id_, item in pairs)]
    hide(title + lines(rows, separator))
    header, *kept = map(tuple, csv.reader(written().splitlines()))
    (gone,) = {id_ for id_, _ in pairs} - {id_ for id_, _ in kept}
    assert header == ("Transaction ID", "Item")
    assert BASKETS[int(gone)] == ["tea", "milk"]
    assert kept == [pair for pair in pairs if pair[0] != gone]


@pytest.mark.parametrize("save", ["to_parquet", "to_excel"])
def test_parquet_and_excel(save):
    with Path("baskets").open("wb") as file:
        getattr(pd.DataFrame(PAIRS, columns=["order", "product"]), save)(file, index=False)
    hide(None)
    assert len(written().splitlines()) == 1 + len(PAIRS) - 2


@pytest.mark.parametrize(
    "rows",
    [
        PAIRS,
        [("Kunde", "Ware"), *PAIRS],
        [("Sales",), ("Kunde", "Tag", "Ware"), *((id_, "Mo", item) for id_, item in PAIRS)],
        [(id_, item, "1") for id_, item in PAIRS],
        [("item1", "item2", "item3"), *BASKETS],
        [("V1", "V2", "V3"), *BASKETS],
        [("", "0", "1", "2"), *((str(n), *basket) for n, basket in enumerate(BASKETS))],
    ],
)
def test_what_may_be_a_table_is_not_read_as_lines_unasked(rows):
    with pytest.raises(InputError, match=r"--columns.*--lines"):
        hide(lines(rows, ","))
    hide(lines(rows, ","), "--lines")


def test_a_table_separated_by_spaces_shows_by_its_ids():
    with pytest.raises(InputError, match="may be a table"):
        hide(lines((str(n // 3), str(n % 7)) for n in range(60)), sensitive="1 2")


NUMBERED = [(str(n), *pair) for n, pair in enumerate(PAIRS)]


@pytest.mark.parametrize(
    ("baskets", "sensitive", "confirmed"),
    [
        ("tea milk jam\n" + "1 1 0\n0 1 1\n" * 7, "tea milk", ["--lines"]),
        (lines(NUMBERED, ","), "tea milk", ["--lines"]),
        (lines(NUMBERED, " "), "tea\ntea milk", ["--lines"]),
        (lines([("id", "who", "item"), *NUMBERED], ","), "tea milk", ["--columns", "who", "item"]),
    ],
    ids=["zeros and ones", "no header", "one secret is frequent", "the id is the row's"],
)
def test_a_misread_table_is_not_passed_on_as_needing_no_hiding(baskets, sensitive, confirmed):
    with pytest.raises(InputError, match="confirm the layout"):
        hide(baskets, sensitive=sensitive, support="0.25")
    assert not Path("out").exists()
    assert "Wrote" in hide(baskets, *confirmed, sensitive=sensitive, support="0.25")


def test_one_rare_secret_among_plain_lines_raises_no_doubt():
    hide(lines(BASKETS), sensitive="tea milk\nmilk café")
    assert written() == lines(HIDDEN)
    assert "Nothing needed hiding" in hide(lines(BASKETS), sensitive="milk café")
    assert written() == lines(BASKETS)


@pytest.mark.parametrize(
    ("item", "twin"),
    [("7", "7.0"), ("green tea", "green  tea"), ("tea", "\ufefftea"), ("tea", "tea\u200b")],
)
def test_spellings_that_a_recipient_would_join_are_one_item(item, twin):
    rows = [[item, "milk"]] * 2 + [[twin, "milk"]] * 3 + [["milk", "jam", "egg"]] * 9
    hide(lines(rows, ","), sensitive=f"{item},milk")
    assert len(written().splitlines()) == 13


def test_columns_can_be_named():
    hide(lines([("Kunde", "Ware"), *PAIRS], ";"), "--columns", "kunde", "ware")
    assert len(written().splitlines()) == 1 + len(PAIRS) - 2


@pytest.mark.parametrize(
    "sensitive", ["milk tea", "Tea, MILK\r\n\r\n", '"tea";"milk";', "tea\tmilk"]
)
def test_secrets_are_found_however_either_file_spells_them(sensitive):
    rows = [["TEA", "Milk", "milk"]] * 5 + BASKETS[5:]
    hide(lines(rows), sensitive=sensitive)
    assert written() == lines(rows[1:])


def test_an_accent_is_the_same_however_it_is_composed():
    hide(lines(BASKETS), sensitive="cafe\u0301", support="4/14")
    assert written().count("café") == 3


def test_items_may_hold_spaces_and_separators_and_never_become_formulas():
    text = 'ice cream,"cola, 1 l"\n' * 2 + "ice,cream,=1+1\n" * 2 + "ice\n"
    hide(text, "--method", "items", "--separator", ",", sensitive="ice cream", support="0.4")
    expected = ['"cola, 1 l"', 'ice cream,"cola, 1 l"', *["ice,cream,'=1+1"] * 2, "ice"]
    assert written().splitlines() == expected
    hide(written(), sensitive="=1+1", support="0.4")
    assert written().count("=1+1") == 1


def test_nothing_is_written_while_a_secret_is_frequent():
    rows = [[str(n % 20)] for n in range(200)] + [["other"]] * 800
    Path("out").write_text("earlier")
    with pytest.raises(InputError, match="withheld"):
        hide(lines(rows), "--method", "pso2dt", sensitive=lines(rows[:20]), support="1%")
    assert written() == "earlier"


def test_q_learning_writes_its_learning_curve():
    hide(lines(BASKETS), "--method", "q-learning", "--learning-curve", "curve.csv")
    curve = pd.read_csv("curve.csv")
    assert list(curve) == ["episode", "loss", "reward", "best_reward"]
    assert curve.loss.iloc[-1] < curve.loss.iloc[0]
    assert written() == lines(HIDDEN)


@pytest.mark.parametrize(
    ("baskets", "arguments", "message"),
    [
        (lines(BASKETS), {"sensitive": "jam\ntea milc"}, "line 2.*`milc` .is it `milk`"),
        (lines(BASKETS), {"sensitive": "\n"}, "no itemset"),
        (lines(BASKETS), {"sensitive": "tea\n" * 1001}, "over 1,000"),
        (lines(BASKETS), {"support": "50"}, "share of the transactions"),
        (lines(BASKETS), {"out": "baskets"}, "already in use"),
        (lines(BASKETS), {"out": "."}, "folder"),
        ("order,item\n1,tea\n,milk\n", {}, "row 2.*transaction is missing"),
        ("order,item\n1,tea\n1.0,milk\n", {}, "`1` and `1.0` may be one"),
        ("Sales in March\n\n" + lines(BASKETS), {}, "title"),
        ("# exported today\n" + lines(BASKETS), {}, "title"),
        ("# tea and milk\n" + lines(BASKETS), {}, "line 1 .* note"),
        ("@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n" + lines(BASKETS), {}, "line 1 .* note"),
        (lines(BASKETS) + "% 14 baskets\n", {}, "line 15 .* note"),
        ("", {}, "no transactions"),
        (b"\x1f\x8b\x08\x00\x00", {}, "not text"),
        (None, {}, "cannot be read"),
    ],
)
def test_bad_input_is_named(baskets, arguments, message):
    with pytest.raises(InputError, match=message):
        hide(baskets, **arguments)
    assert not Path("out").exists()


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 100)
    with pytest.raises(InputError, match="the most that `hide` reads"):
        hide(lines(BASKETS))


SIZES = "tea milk\n" * 6 + "tea milk jam\n" * 6 + "bread cola_1,5l\n" * 3 + "jam bread\n" * 3
CELLS = "order,product\n" + "".join(f'{n},"tea, milk"\n' for n in range(6)) + "7,tea\n8,milk\n"


@pytest.mark.parametrize(
    "baskets",
    [
        SIZES,
        CELLS,
        "tea,milk,jam\n" * 2 + "jam,bread\n" * 10 + "tea;milk\n" * 8,
        "tea milk\n" * 4 + "tea,milk\n" * 4 + "jam,bread,tea\n" * 4 + "jam\n" * 4,
        "'tea' 'milk'\n" * 6 + "tea milk\n" + "jam bread\n" * 5,
    ],
)
def test_a_secret_that_another_reading_shows_is_not_written(baskets):
    with pytest.raises(InputError, match="--separator"):
        hide(baskets)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("baskets", "options", "deleted"),
    [
        (SIZES, ["--separator", "space"], 10),
        (CELLS, ["--separator", ","], 6),
        (CELLS, ["--separator", "none", "--columns", "order", "product"], 0),
        ('"tea" "milk"\n' * 2 + "tea milk\n" * 2 + '"ice cream" jam\n' * 5, [], 2),
        ("tea,milk\n" * 4 + "green tea,milk,jam\n" * 5, [], 2),
    ],
)
def test_the_separator_or_quotes_settle_what_an_item_is(baskets, options, deleted):
    assert f"Deleted transactions {deleted} " in " ".join(hide(baskets, *options).split())
