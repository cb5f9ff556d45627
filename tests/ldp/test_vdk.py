"""The plugin under the real `vdk run`, ingesting into SQLite. `make test` installs VDK."""

import json
import math
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from veil_core.errors import InputError
from veilcluster.ldp import RandomizedResponse, UnaryEncoding
from veilcluster.vdk_plugin import STEPS, Randomizer

VDK = Path(sys.executable).with_name("vdk")
needs_vdk = pytest.mark.skipif(not VDK.exists(), reason="VDK is not installed; run `make test`")

BLOOD = ["A", "B", "AB", "O"]
SEQUENCE = "ingest_payload_preprocess_sequence"
BOOLEANS = "differential_privacy_randomized_response_fields"
SETTINGS = {
    SEQUENCE: "random_response_differential_privacy,unary_encoding_differential_privacy",
    BOOLEANS: '{"patient": ["is_smoker"]}',
    "differential_privacy_unary_encoding_fields": json.dumps({"patient": {"blood_type": BLOOD}}),
}
STEP = """
import json, pathlib

def run(job_input):
    for row in json.loads(pathlib.Path("rows.json").read_text()):
        job_input.send_object_for_ingestion(row, destination_table="patient", method="sqlite")
"""


def vdk_run(folder, rows, settings=SETTINGS, **variables):
    """The finished process, and the rows that reached the database."""
    job, database = folder / "job", folder / "patients.db"
    job.mkdir()
    (job / "ingest.py").write_text(STEP)
    (job / "config.ini").write_text("[vdk]\n" + "".join(f"{k}={v}\n" for k, v in settings.items()))
    (folder / "rows.json").write_text(json.dumps(rows))
    environment = os.environ | {
        "VDK_VERSION_CHECK_DISABLED": "True",
        "VDK_TERMINATION_MESSAGE_WRITER_ENABLED": "False",
        "VDK_LOG_CONFIG": "NONE",
        "VDK_SQLITE_FILE": str(database),
        "VDK_INGESTER_PAYLOAD_AGGREGATOR_TIMEOUT_SECONDS": "1",
        # A stall splits the rows into batches, whose writers would time out on SQLite's lock.
        "VDK_INGESTER_NUMBER_OF_WORKER_THREADS": "1",
    }
    done = subprocess.run(
        [VDK, "run", "job"],
        cwd=folder,
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    with closing(sqlite3.connect(database)) as connection:
        exists = connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        return done, connection.execute("SELECT * FROM patient").fetchall() if exists else []


@needs_vdk
def test_smokers_and_blood_types_arrive_randomised(tmp_path):
    # Few rows, because the SQLite sink waits for the disk after each one.
    rows = [{"id": n, "is_smoker": True, "blood_type": "AB"} for n in range(200)]
    done, stored = vdk_run(tmp_path, rows)
    assert done.returncode == 0, done.stdout
    assert f"randomised at ε = {math.log(27):.4g}" in done.stdout
    ids, smokers, blood = zip(*stored, strict=True)
    assert sorted(ids) == list(range(200))
    assert sum(smokers) / 200 == pytest.approx(0.75, abs=0.19)

    found = RandomizedResponse([0, 1], math.log(3)).estimate(smokers)
    assert (abs(found["count"] - [0, 200]) < 6.5 * found.standard_error).all()
    found = UnaryEncoding(BLOOD, math.log(9)).estimate(blood)
    assert (abs(found["count"] - [0, 0, 200, 0]) < 6.5 * found.standard_error).all()


@needs_vdk
def test_variables_single_quotes_and_another_epsilon(tmp_path):
    columns = [f"answer_{number}" for number in range(150)]
    done, stored = vdk_run(
        tmp_path,
        [dict.fromkeys(columns, True)] * 20,
        {SEQUENCE: "random_response_differential_privacy"},
        VDK_DIFFERENTIAL_PRIVACY_RANDOMIZED_RESPONSE_FIELDS=f"'{ {'Patient': columns} }'",
        VDK_DIFFERENTIAL_PRIVACY_RANDOMIZED_RESPONSE_EPSILON="0.2",
    )
    assert done.returncode == 0, done.stdout
    assert sum(map(sum, stored)) / 3000 == pytest.approx(0.55, abs=0.06)


@needs_vdk
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "column blood_type"),
        ({SEQUENCE: "unary_encoding_differential_privacy"}, "list random_response"),
        ({BOOLEANS: '{"patient": "is_smoker"}'}, "write it like"),
        ({BOOLEANS: '{"patient": ["is_smoker"], "patient": []}'}, "patient is listed twice"),
    ],
)
def test_a_fault_fails_the_job_and_stores_nothing(tmp_path, change, message):
    rows = [{"is_smoker": True, "blood_type": "CANARY"}]
    done, stored = vdk_run(tmp_path, rows, SETTINGS | change)
    assert done.returncode == 1
    assert message in done.stdout
    assert "CANARY" not in done.stdout
    assert not stored


def smokers_plugin():
    return Randomizer({"patient": STEPS[0].randomizers(["is_smoker"], 0.1), "staff": {}})


@pytest.mark.parametrize(
    ("table", "row"),
    [
        *(("patient", {"is_smoker": value}) for value in (1, "True", None, [True])),
        ("patient", {"smoker": True}),
        ("patients", {"is_smoker": True}),
        (None, {"IS_SMOKER": True}),
    ],
)
def test_a_refused_payload_is_emptied(table, row):
    payload = [row]
    with pytest.raises(InputError):
        smokers_plugin().pre_ingest_process(payload, table)
    assert payload == []


@pytest.mark.parametrize("table", ["patient", "PATIENT", 'main."Patient"'])
def test_every_spelling_of_the_table_is_randomised_and_the_jobs_rows_are_untouched(table):
    rows = [{"is_smoker": True} for _ in range(200)]
    payload, _ = smokers_plugin().pre_ingest_process(list(rows), table)
    assert {row["is_smoker"] for row in payload} == {False, True}
    assert all(row["is_smoker"] for row in rows)


@pytest.mark.parametrize(("table", "row"), [("staff", {"is_smoker": 1}), ("wards", {"beds": 1})])
def test_other_tables_pass(table, row):
    assert smokers_plugin().pre_ingest_process([row], table) == ([row], None)
