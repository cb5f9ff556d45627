"""The fault matrix, once. benchmarks/fault_matrix.py repeats it with other seeds."""

import shutil
import sys

import pytest

from deploy.launch import matrix_process
from deploy.matrix import CASES, NAMES

pytestmark = [
    pytest.mark.faults,
    pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc"),
]

STEPS = {
    "groups": ("size", "mask", "refinement", "finish"),
    "joint": ("size", "masking", "refinement", "finish"),
    "rows": ("size", "mask", "points", "finish"),
    "vertical": ("blind", "reblind", "align", "centres", "cross", "finish"),
}

FORGETFUL_LEDGER = """
from deploy import matrix
kill = matrix.Fault("other", "size", "unsent")
matrix.CASES["flawed"] = matrix.Case({}, lambda fault: fault == kill)
matrix.warm_up = lambda: None
matrix.Ledger.answer = lambda *_: None
matrix.Ledger.store = lambda *_: None
"""


@pytest.fixture(scope="module")
def run_case():
    with matrix_process() as run:
        yield run


@pytest.mark.parametrize("case", CASES)
def test_a_study_survives_its_faults(run_case, case):
    study = run_case(case, 0)
    assert not study["problem"], f"{study['problem']}See {study['folder']}"
    faults = {tuple(fault) for fault in study["faults"]}
    assert faults
    for step in STEPS.get(case, ()):
        assert {(name, step, at) for name in NAMES for at in ("unsent", "acknowledged")} <= faults
        assert {("coordinator", step, at) for at in ("unstored", "unacknowledged")} <= faults
        assert {("link", step, at) for at in ("unsent", "unacknowledged")} <= faults


def test_the_matrix_notices_fresh_noise_after_a_restart():
    with matrix_process(FORGETFUL_LEDGER) as run:
        study = run("flawed", 0)
    shutil.rmtree(study["folder"])
    assert "other released size/1 twice with different bytes" in study["problem"]
