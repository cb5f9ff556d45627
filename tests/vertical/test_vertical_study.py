import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fixtures import blobs, cube_study, table, with_parties
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import InputError, ProtocolError, Refused
from veil_core.metrics import agreement
from veil_core.wire import parse
from veil_party.gate.accounting import Cost, cost_of
from veil_party.gate.aligned import AlignedGate, CrossCounts, Nearest
from veil_party.gate.gate import WHOLE
from veil_party.gate.grid import GRID
from veil_party.gate.queries import Frame
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy
from veil_party.tables import read_table
from veil_party.vertical.intersection import Blinder
from veil_party.vertical.joint_counts import MOST_COMBINATIONS, combine, sharpened
from veil_party.vertical.messages import Alignment, Blinded
from veilcluster.direct import DirectStudy

ROWS, TRUTH = blobs(2400, width=6)
PEOPLE = pd.DataFrame(ROWS).add_prefix("x").assign(id=[f"person-{i:05}" for i in range(len(ROWS))])


def vertical_study(parties=2, epsilon=4):
    columns = [f"x{index}" for index in range(6)]
    return cube_study(
        width=6,
        partition="vertical",
        holdings={f"p{turn}": columns[turn::parties] for turn in range(parties)},
        table={"id": "id"},
        privacy={"epsilon": epsilon},
    )


def direct_study(study, frames, observe=lambda envelope: None):
    held = zip(study.holdings.items(), frames, strict=True)
    tables = {name: read_table(f[["id", *columns]], study.at(name)) for (name, columns), f in held}
    return DirectStudy(study, tables, observe=observe)


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize(("parties", "epsilon"), [(2, 6), (3, 9)])
def test_parties_cluster_and_label_the_people_in_common(parties, epsilon):
    frames = [PEOPLE[:2200], PEOPLE[100:].sample(frac=1, random_state=0), PEOPLE[::-1]][:parties]
    sent = []
    direct = direct_study(vertical_study(parties, epsilon), frames, sent.append)
    findings = direct.run()
    model = findings.model
    assert findings.rows == 2100
    assert agreement(model.nearest(ROWS, model.centres), TRUTH).adjusted_rand > 0.95

    for name, member in direct.members.items():
        labelled = member.completed_table(findings)
        people = np.array([int(text[-5:]) for text in labelled.ids])
        assert sorted(people) == list(range(100, 2200))
        ideal = model.nearest(ROWS[people], model.centres)
        right = np.mean(model.labels(labelled.features)["cluster"] == ideal)
        assert right > 0.8
        assert findings.joining.accuracy[name] == pytest.approx(right, abs=0.15)

    readable = [
        e if COORDINATOR in (e.sender, e.recipient) else direct.keyrings[e.recipient].unseal(e)
        for e in sent
    ]
    assert not [envelope.step for envelope in readable if b"person-" in envelope.body]
    totals = [ledger.total() for ledger in direct.ledgers.values()]
    together = Cost(sum(t.rho for t in totals), sum(t.pure_epsilon for t in totals))
    assert 0.999 * epsilon < together.epsilon(1e-6) <= epsilon


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (["a1", "a2"], ["b1", "b2"], "no id in common"),
        (["00123", "00124"], ["123", "124"], "write the same ids differently"),
        (["00123", "10000"], ["123", "10000"], "write the same ids differently"),
        (["123", "124"], ["123.0", "124.0"], "write the same ids differently"),
        (["1", "2"], ["2", "2"], "repeats"),
        (["1", "2"], ["2", "02"], "differ only in leading zeros"),
    ],
)
def test_ids_that_do_not_match_stop_the_study_before_any_charge(first, second, cause):
    direct = None
    with pytest.raises(InputError, match=cause):
        direct = direct_study(vertical_study(), [PEOPLE[:2].assign(id=i) for i in (first, second)])
        direct.run()
    assert not direct or all(ledger.total() == Cost() for ledger in direct.ledgers.values())


@pytest.mark.usefixtures("seeded_noise")
def test_a_single_person_in_common_is_no_crash():
    findings = direct_study(vertical_study(), [PEOPLE[:3], PEOPLE[2:9]]).run()
    assert findings.rows == 1


@pytest.mark.parametrize("places", [[0, 0], [0, 50], [-1]])
def test_a_lead_cannot_list_a_person_twice(places):
    def lie(envelope):
        if (envelope.step, envelope.recipient) == ("align", "p1"):
            forged = Envelope("p0", "p1", "align", Alignment(places=np.array(places)).to_bytes())
            direct.members["p1"].handle(direct.keyrings["p0"].seal(forged))

    direct = direct_study(vertical_study(), [PEOPLE[:50], PEOPLE[:50]], lie)
    with pytest.raises(ProtocolError, match="repeats a person"):
        direct.run()


def test_the_check_of_spelling_gives_a_lead_no_second_round_of_guesses():
    def lie(envelope):
        if (envelope.step, envelope.recipient) == ("reblind/spelling", "p1"):
            asked = parse(Blinded, direct.keyrings["p1"].unseal(envelope).body)
            body = Blinded(points=2 * asked.points).to_bytes()
            forged = Envelope("p0", "p1", envelope.step, body)
            direct.members["p1"].handle(direct.keyrings["p0"].seal(forged))

    direct = direct_study(vertical_study(), [PEOPLE[:50], PEOPLE[:50]], lie)
    with pytest.raises(ProtocolError, match="more spellings"):
        direct.run()


def test_a_restart_gives_a_lead_no_second_round_of_guesses():
    direct = direct_study(vertical_study(), [PEOPLE[:50], PEOPLE[:50]])
    direct.run()
    direct.ledgers["p0"] = Ledger()
    direct.tables["p0"] = direct_study(vertical_study(), [PEOPLE[50:99]] * 2).tables["p0"]
    with pytest.raises(Refused, match="already answered"):
        direct.run()


def test_messages_depend_on_peoples_values_only_through_the_gates_answers():
    sent = []
    direct = direct_study(vertical_study(), [PEOPLE[:300]] * 2, sent.append)
    direct.run()
    first = sent.copy()
    sent.clear()
    direct.tables = direct_study(vertical_study(), [PEOPLE[:300].assign(x0=1, x1=-1)] * 2).tables
    direct.run()
    assert sent == first


def test_the_policys_columns_cover_the_id():
    own, allowed = vertical_study().at("p0"), ("x0", "x2", "x4")
    Policy(vertical=True, columns=(*allowed, "id")).check(own)
    with pytest.raises(Refused, match="uses id"):
        Policy(vertical=True, columns=allowed).check(own)


def test_a_site_must_allow_vertical_studies():
    with pytest.raises(Refused, match=r"policy\.vertical"):
        Policy(total_epsilon=4).check(vertical_study())


def aligned_gate(people):
    study, (keyring, _) = with_parties(vertical_study(), ["p0", "p1"])
    rows = table(np.zeros((people, 3)))
    return AlignedGate(rows, study.at("p0"), keyring, Ledger(), Policy.allowing(study))


def centres(count):
    return Nearest(
        frame=Frame(origin=np.zeros(3)), centres=np.arange(count).repeat(3).reshape(-1, 3)
    )


def test_reports_are_as_random_as_charged_and_given_once():
    gate = aligned_gate(400_000)
    counts = np.bincount(gate.reports("reports", centres(4)))
    charged = float(cost_of(vertical_study()).pure_epsilon)
    np.testing.assert_allclose(np.log(counts[0] / counts[1:]), charged, atol=0.04)
    with pytest.raises(Refused, match="more than is left"):
        gate.reports("again", centres(4))


def test_cross_counts_have_noise_for_a_replaced_person():
    query = CrossCounts(own=centres(100), reports=np.zeros(1, int))
    noise = aligned_gate(1).cross_counts("cross", query, WHOLE // 2).ravel() / GRID
    deviation = math.sqrt(2) / math.sqrt(2 * cost_of(vertical_study()).rho * Fraction(1, 2))
    fits = [stats.kstest(noise, stats.norm(0, f * deviation).cdf).pvalue for f in (1, 0.7, 1.3)]
    assert fits[0] > 1e-9 > max(fits[1:])


def test_counts_within_the_noise_are_damped_and_clear_ones_are_kept():
    counts = np.array([[900.0, 20, 0], [30, 500, 0], [0, 0, 0]])
    damped = sharpened(counts, noise=30)
    assert damped[0, 1] + damped[1, 0] < 15
    for axis in (0, 1):
        np.testing.assert_allclose(damped.sum(axis), counts.sum(axis), atol=10)
    np.testing.assert_allclose(sharpened(counts, noise=0.5), counts, atol=0.1)


def test_combinations_do_not_explode_with_many_parties():
    alike = np.eye(12) * 100 + 1
    pairs = {(a, b): alike for a in range(8) for b in range(a + 1, 8)}
    chosen, shares = combine(pairs, 8)
    assert len(chosen) == MOST_COMBINATIONS
    assert sorted(chosen[np.argsort(-shares)[:12]].tolist()) == [[c] * 8 for c in range(12)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"table": {"id": None}}, "table.id"),
        ({"holdings": {"p1": ["x0", "x1", "x3", "x5"]}}, "`x0` must be a column that exactly one"),
        ({"holdings": {"p1": ["x1"]}}, "`x3` must be a column that exactly one"),
        ({"privacy": {"masking": "rows"}}, "cannot have privacy.masking"),
        ({"partition": "horizontal"}, "goes with"),
    ],
)
def test_a_bad_vertical_study_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        vertical_study().changed(**change)


def test_a_restart_repeats_no_blinding_and_other_ids_are_blinded_afresh(monkeypatch):
    study, (keyring,) = with_parties(cube_study())
    ledger, ids = Ledger(), ["one", "two", "three"]

    def blinded(texts, secret="ids"):
        blinder = Blinder(study, keyring, secret, ledger)
        once, origins = blinder.blind(texts)
        return once.points, blinder.reblind(once).points, [texts[row] for row in origins]

    first = blinded(ids)
    assert blinded(ids[::-1]) == first
    assert first[0] not in (first[1], blinded(ids, "spelling")[0], blinded([*ids[:2], "four"])[0])
    monkeypatch.setattr("nacl.bindings.crypto_scalarmult_ed25519_noclamp", lambda *_: pytest.fail())
    assert blinded(ids) == first
