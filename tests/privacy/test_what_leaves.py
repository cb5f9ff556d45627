"""What crosses between sites, and what the coordinator gets to see of it."""

from dataclasses import replace

import numpy as np
import pytest

from fixtures import NO_NOISE, blobs, cube_study, dealt, open_gate, table, with_parties
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import ProtocolError
from veil_core.job_messages import Points
from veil_core.wire import parse
from veil_party.member import Member
from veil_party.messages import Basis
from veil_party.steps.shift import open_turn, shift
from veilcluster.direct import DirectStudy

MARKER = 0.743174317431


def run(study, tables):
    """The findings, and every envelope as its recipient reads it."""
    sent = []
    direct = DirectStudy(study, tables, observe=sent.append)
    findings = direct.run()
    opened = [
        each
        if COORDINATOR in (each.sender, each.recipient)
        else direct.keyrings[each.recipient].unseal(each)
        for each in sent
    ]
    return findings, opened


def uploads(envelopes):
    return {e.sender: parse(Points, e.body).points for e in envelopes if e.step == "points/0"}


@pytest.mark.parametrize("masking", ["groups", "joint", "rows"])
def test_a_marker_value_is_copied_into_no_message(masking):
    rows = blobs(600)[0]
    rows[::7] = MARKER
    tables = dealt(rows)
    spellings = [
        np.float32(MARKER).tobytes(),
        np.float64(np.float32(MARKER)).tobytes(),
        b"0.743174",
    ]
    assert spellings[0] * 2 in tables["site-1"].features.tobytes()
    spellings[0] *= 2  # four bytes alone would turn up by chance now and then
    _, envelopes = run(cube_study(privacy={"masking": masking}), tables)
    assert not [e.step for e in envelopes for spelling in spellings if spelling in e.body]


@pytest.mark.parametrize(
    "privacy", [{}, {"masking": "joint", "honest_parties": 3}, {"masking": "rows"}]
)
def test_messages_depend_on_the_rows_only_through_the_gates_answers(privacy):
    sent = []
    direct = DirectStudy(cube_study(privacy=privacy), dealt(blobs(3000)[0]), observe=sent.append)
    direct.run()
    first = sent.copy()
    sent.clear()
    direct.tables = dealt(np.full((30, 3), MARKER))  # the ledgers still hold the first answers
    direct.run()
    assert sent == first


def test_the_coordinator_gets_points_only_after_a_secret_shift():
    tables, factors = dealt(blobs(900, width=4)[0]), []
    for _ in range(3):
        findings, envelopes = run(cube_study(width=4), tables)
        seen = uploads(envelopes)["site-1"]
        plain = findings.cloud.points[findings.cloud.sites == 1]
        factor = np.linalg.norm(seen) / np.linalg.norm(plain)
        np.testing.assert_allclose(seen @ seen.T / factor**2, plain @ plain.T, atol=1e-4)
        factors.append(factor)
        readable = b"".join(e.body for e in envelopes if e.recipient == COORDINATOR)
        assert findings.model.fill.tobytes() not in readable
        assert findings.axes.tobytes() not in readable
    assert all(0.1 <= factor <= 10 for factor in factors)
    assert len(set(factors)) == 3


def test_one_patient_has_the_same_coordinates_at_two_sites_on_the_strongest_axes():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(5, 5))).Q
    rows = rng.normal(size=(4000, 5)) * [0.25, 0.249, 0.02, 0.01, 0.01] @ axes.T
    tables = {"a": table(rows), "b": table(rows[:1]), "c": table(rows[:1])}
    findings, envelopes = run(cube_study(width=5, privacy=NO_NOISE), tables)
    np.testing.assert_array_equal(uploads(envelopes)["b"], uploads(envelopes)["c"])
    assert np.linalg.norm(axes[:, :2].T @ findings.axes[:, :2]) ** 2 > 1.99


def test_a_basis_other_than_the_shifted_one_is_refused():
    study, (_, shifter, third) = with_parties(cube_study(), ["a", "b", "c"])
    basis = Basis(origin=np.zeros(3), matrix=np.eye(3), variances=np.ones(3))
    sealed = shift(study, shifter, basis).sealed
    assert open_turn(study, third, basis, sealed["c"]).shape == (3, 3)
    with pytest.raises(ProtocolError, match="not the one that was shifted"):
        open_turn(study, third, basis.model_copy(update={"matrix": -np.eye(3)}), sealed["c"])
    with pytest.raises(ProtocolError, match="not sealed"):
        open_turn(study, third, basis, sealed["a"])


def test_a_party_answers_only_what_the_lead_sealed_for_that_step():
    study, (lead, other, mine) = with_parties(cube_study(), ["a", "b", "c"])
    sent = []
    member = Member(study, mine, open_gate(study, table(blobs(50)[0]), mine), sent.append)
    request = Envelope("a", "c", "size/1", b"anything")
    forgeries = [
        request,
        other.seal(replace(request, sender="b")),
        other.seal(request),
        replace(lead.seal(request), step="size/2"),
    ]
    for forgery in forgeries:
        with pytest.raises(ProtocolError, match=r"not sealed|other than the lead"):
            member.handle(forgery)
    assert not sent


def test_the_plan_has_a_slot_for_everything_that_a_site_answered():
    findings, _ = run(cube_study(), dealt(blobs(3000)[0]))
    assert 0.99 < sum(release.share for release in findings.releases) <= 1 + 1e-12
    assert {"size", "masking", "refinement", "score"} <= {r.slot for r in findings.releases}
