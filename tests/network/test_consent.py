"""A site's policy, its approvals and its ledger."""

import hashlib
import io
import json
import math
from fractions import Fraction

import pytest

from fixtures import cube_study
from network.harness import PATIENCE, in_thread
from veil_core.errors import InputError, Refused
from veil_core.study import read_study
from veil_party.gate.accounting import Cost, cost_of, epsilon_of, exact
from veil_party.site.ledger import Ledger, StoredAnswer
from veil_party.site.policy import Policy
from veil_party.site.statement import statement

DELTA = 1e-6
CAP_OF_RHO = math.nextafter(epsilon_of(exact(0.3), DELTA), math.inf)


@pytest.mark.parametrize(("currency", "cap"), [("rho", CAP_OF_RHO), ("pure_epsilon", 0.3)])
def test_three_tenths_fit_a_cap_of_three_tenths_and_a_restart_frees_nothing(
    tmp_path, currency, cap
):
    path = tmp_path / "ledger"
    for study in "abc":
        Ledger(path).charge(study, study, Cost(**{currency: exact(0.1)}), cap, DELTA)
    with pytest.raises(Refused, match="past its cap"):
        Ledger(path).charge("d", "d", Cost(**{currency: exact(0.001)}), cap, DELTA)
    assert getattr(Ledger(path).total(), currency) == Fraction(3, 10)


@pytest.mark.parametrize("number", [math.nan, math.inf, 0.0, -1.0])
def test_an_absurd_budget_is_rejected(number):
    with pytest.raises(InputError):
        cube_study(privacy={"epsilon": number})
    with pytest.raises(ValueError, match="total_epsilon"):
        Policy(total_epsilon=number)
    with pytest.raises(InputError):
        Ledger().charge("a", "a", Cost(Fraction(1)), number, DELTA)


def test_concurrent_runs_cannot_pass_the_cap_together(tmp_path):
    def charge(study):
        Ledger(tmp_path / "ledger").charge(study, study, Cost(pure_epsilon=exact(0.1)), 0.3, DELTA)

    runs = [in_thread(charge, str(number)) for number in range(10)]
    outcomes = [type(run.exception(PATIENCE)) for run in runs]
    assert (outcomes.count(type(None)), outcomes.count(Refused)) == (3, 7)


def test_the_room_that_the_statement_shows_is_really_there():
    ledger, policy = Ledger(), Policy(total_epsilon=3.0)
    ledger.charge("a", "a", cost_of(cube_study()), 3.0, DELTA)
    left = float(list(statement(ledger, policy))[-1].split("ε = ")[1].rstrip("."))
    ledger.check_room("b", "b", cost_of(cube_study(privacy={"epsilon": left})), 3.0, DELTA)
    with pytest.raises(Refused):
        ledger.check_room(
            "b", "b", cost_of(cube_study(privacy={"epsilon": left + 0.02})), 3.0, DELTA
        )


@pytest.mark.parametrize(
    ("policy", "privacy", "setting"),
    [
        ({"largest_epsilon": 0.5}, {}, "largest_epsilon"),
        ({"columns": ["X0", "x1"]}, {}, r"x2 \(policy.columns"),
        ({}, {"masking": "rows"}, "maskings"),
        ({}, {"honest_parties": 2}, "honest_parties"),
        ({"maskings": ["rows"]}, {"masking": "rows", "noise": False}, "no_noise"),
    ],
)
def test_the_policy_names_the_setting_that_objects(policy, privacy, setting):
    study = cube_study(privacy=privacy)
    Policy.allowing(study).check(study)
    with pytest.raises(Refused, match=setting):
        Policy(**policy).check(study)


def test_a_changed_study_needs_a_new_approval(network, command, monkeypatch):
    net = network()
    path, site = net.folder / "changed.toml", ("--site", net.site_file("west"))
    path.write_text(net.study.changed(seed=1).to_toml())
    status, printed = command("party", path, *site, "--out", net.folder / "out")
    assert (status, "has changed since it was approved" in printed) == (2, True)
    assert net.status() is None

    assert command("approve", path, *site, "--hash", net.study.hash)[0] == 2
    assert command("approve", path, *site, "--hash", "")[0] == 2
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    status, sheet = command("approve", path, *site)
    assert status == 1
    words = " ".join(sheet.split())  # where lines break depends on the table's path
    assert all(fact in words for fact in (read_study(path).hash, "x0, x1, x2", "ε = 1", "74%"))
    assert not net.ledger("west").is_approved(read_study(path).hash)
    assert command("approve", path, *site)[0] == 0
    assert net.ledger("west").is_approved(read_study(path).hash)
    assert command("approve", path, *site, "--withdraw")[0] == 0
    assert "is not approved" in command("doctor", path, *site)[1]


def test_a_user_without_a_login_name_must_say_who_approves(network, command, monkeypatch):
    def nameless():
        raise KeyError("getpwuid(): uid not found: 1000")

    monkeypatch.setattr("getpass.getuser", nameless)
    net = network()
    approve = "approve", net.folder / "study.toml", "--site", net.site_file("west")
    status, printed = command(*approve, "--hash", net.study.hash)
    assert (status, "--by NAME" in printed) == (2, True)
    assert command(*approve, "--hash", net.study.hash, "--by", "Ada")[0] == 0
    assert [decision.by for decision in net.ledger("west").decisions()] == ["rehearsal", "Ada"]


def test_results_that_were_paid_for_give_way_to_no_other_study(network, command):
    net = network()
    others, out = [net.attend("north"), net.attend("south")], net.folder / "results"
    options = "--site", net.site_file("west"), "--out", out
    assert command("party", net.folder / "study.toml", *options)[0] == 0
    assert all(party.result(PATIENCE) for party in others)
    (again := net.folder / "again.toml").write_text(net.study.changed(run=2).to_toml())
    status, printed = command("party", again, *options)
    assert (status, "another command or study" in printed) == (2, True)


def test_the_sheet_shows_the_name_of_a_study_as_plain_text(network, command):
    net = network(name="harmless\x1b[2J\nThe worst case")
    arguments = (net.folder / "study.toml", "--site", net.site_file("west"))
    sheet = command("approve", *arguments, "--hash", net.study.hash)[1]
    assert "\x1b" not in sheet
    assert sheet.count("\nThe worst case") == 1


def test_the_audit_log_holds_what_was_sent_and_a_second_run_needs_budget(network, command):
    net = network()
    net.run()
    site = ("--site", net.site_file("west"))
    events = [json.loads(line) for line in command("ledger", *site, "--audit")[1].splitlines()]
    assert [event["event"] for event in events[:3]] == ["decision", "charge", "sent"]
    north, arrived = net.link("north"), {}
    while "finish" not in arrived:
        if (envelope := north.receive()).sender == "west":
            arrived[envelope.step] = hashlib.sha256(envelope.body).hexdigest()
    to_lead = [event for event in events if event.get("recipient") == "north"]
    assert {event["step"]: event["sha256"] for event in to_lead} == arrived
    assert "Spent: ε = 1 of 1" in command("ledger", *site)[1]

    again = net.folder / "again.toml"
    again.write_text(net.study.changed(run=2).to_toml())
    status, printed = command("approve", again, *site)
    assert (status, "past its cap" in printed) == (2, True)


def test_an_answer_larger_than_one_piece_comes_back_whole(monkeypatch):
    monkeypatch.setattr("veil_party.site.ledger.LARGEST_PIECE", 7)
    ledger = Ledger()
    for step, body in (("long", bytes(range(100))), ("empty", b"")):
        with ledger.locked():
            ledger.store("study", step, StoredAnswer("query", body), "rho", 1)
        assert ledger.answer("study", step) == StoredAnswer("query", body)


def test_a_file_that_is_no_ledger_is_named_and_left_alone(tmp_path):
    path = tmp_path / "patients.csv"
    path.write_text(text := "age,sbp\n" * 100)
    with pytest.raises(InputError, match=r"patients\.csv: cannot be used as a ledger"):
        Ledger(path)
    assert path.read_text() == text
