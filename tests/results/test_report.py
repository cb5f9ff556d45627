import base64
import csv
import os
import shutil
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from fixtures import NO_NOISE, blobs, cube_study, dealt
from veil_core.study import Study
from veil_party.tables import read_table
from veilcluster.direct import DirectStudy
from veilcluster.report.coordinator_page import coordinator_page
from veilcluster.report.study_page import study_page

pytestmark = pytest.mark.usefixtures("seeded_noise")

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def parsed(page):
    return BeautifulSoup(page, "html.parser")


def words(page):
    return " ".join(parsed(page).main.get_text().split())


def pages_of(study, tables):
    direct = DirectStudy(study, tables)
    findings = direct.run()
    coordinator = coordinator_page(direct.study, direct.job.summary)
    return words(study_page(direct.study, findings, None)), words(coordinator)


@pytest.fixture(scope="module")
def page(finished):
    return study_page(*finished[:2], None)


@pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
def test_in_a_browser_names_stay_text_and_the_charts_are_drawn(finished, page, tmp_path):
    # Without the policy, which would hide a script that got in. The probe measures the layout.
    probe = """<script>const size = (chart) => chart.getBoundingClientRect().height;
        document.body.dataset.drawn = [...document.querySelectorAll("svg[role]")].every(size);
        document.body.dataset.fits = document.documentElement.scrollWidth <= innerWidth;</script>"""
    file = tmp_path / "report.html"
    file.write_text(str(page).replace("Content-Security-Policy", "none") + probe, encoding="utf-8")
    command = [BROWSER, *OFFLINE.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=520,900"]
    shown = subprocess.run(
        [*command, "--dump-dom", file.as_uri()], capture_output=True, timeout=180
    )
    document, name = parsed(shown.stdout.decode()), next(iter(finished[0].columns))
    assert document.body["data-drawn"] == document.body["data-fits"] == "true"
    assert document.title.string.startswith(name)
    assert len(document.find_all("script")) == 1 and not document.find("img")
    assert name in document.select_one(".profiles tbody th").get_text()


def test_the_page_needs_nothing_else(page):
    document = parsed(page)
    assert not document.select("[src], link, script") and "url(" not in page
    for link in document.select("[href]"):
        assert link["href"].startswith("data:") or document.select_one(link["href"])


def test_the_page_has_every_view(page):
    labels = {chart["aria-label"] for chart in parsed(page).select("svg[role]")}
    assert {"Component 2 against Component 1", "U-matrix", "Hit map", "ward = c"} <= labels
    assert "Silhouette against Number of clusters, k" in labels


def test_the_guarantee_covers_someone_known_to_several_sites(finished, page):
    assert "ε = 1 and δ = 10⁻⁶" in words(page)
    assert "ε = 1.45 at 2 sites, and ε = 1.81 at 3 sites" in words(page)
    sharing = finished[0].changed(privacy={"honest_parties": 3})
    assert "ε = 2.11 at 2 sites" in words(study_page(sharing, finished[1], None))


def test_downloads_are_safe_in_a_spreadsheet_and_hold_the_exact_study(finished, page):
    files = {
        link["download"]: base64.b64decode(link["href"].partition(",")[2]).decode("utf-8-sig")
        for link in parsed(page).select("[download]")
    }
    assert Study.model_validate(tomllib.loads(files["study.toml"])).hash == finished[0].hash
    rows = list(csv.DictReader(files["profiles.csv"].splitlines()))
    assert len(rows) == 3 * 7
    assert {"'=dose [bold]", "'@b"} <= {row[key] for row in rows for key in ("column", "category")}
    assert all(float(r["low"]) <= float(r["estimate"]) <= float(r["high"]) for r in rows)


def test_a_rehearsal_is_marked(finished, page):
    study, findings, _ = finished
    model = findings.model.model_copy(update={"private": False})
    rehearsed = study_page(study, findings.model_copy(update={"model": model}), None)
    assert words(rehearsed).startswith("This is a rehearsal, and its outputs are not private.")
    assert "rehearsal" not in words(page)


def test_without_noise_no_page_claims_a_guarantee():
    for text in pages_of(cube_study(privacy=NO_NOISE), dealt(blobs(600)[0])):
        assert text.startswith("There is no privacy guarantee.")
        assert "ε =" not in text and "differentially private" not in text


def test_a_vertical_study_says_what_is_not_protected():
    holdings = {"bank": ["x0"], "clinic": ["x1", "x2"]}
    study = cube_study(partition="vertical", holdings=holdings, table={"id": "id"})
    people = pd.DataFrame(blobs(300)[0]).add_prefix("x").assign(id=[f"p{i}" for i in range(300)])
    tables = {n: read_table(people[["id", *c]], study.at(n)) for n, c in holdings.items()}
    text, _ = pages_of(study.changed(privacy={"epsilon": 8}), tables)
    assert "whether they are in a table is not protected" in text
    assert "expected to be right: bank" in text and "No row left" not in text


@pytest.mark.parametrize(
    ("rows", "clustering"),
    [
        (blobs(900, width=1)[0], {"k": 3}),
        (np.zeros((900, 2)), {"k": "2-3"}),
        (np.full((900, 2), np.nan), {"k": 2}),
        (blobs(3)[0], {"k": 5}),
        (blobs(900)[0], {"k": 1, "algorithms": ["som"]}),
        (blobs(900)[0], {"k": 2, "score": False, "algorithms": ["kmeans"]}),
        (blobs(900)[0], {"k": 60}),
    ],
)
def test_odd_studies_get_a_page_of_numbers(rows, clustering):
    study = cube_study(rows.shape[1], clustering=clustering | {"som": [1, 3]})
    for text in pages_of(study, dealt(rows)):
        assert not {"nan", "inf", "nan%", "None"} & set(text.replace(",", " ").split())
