"""Whole studies in which a role stops, comes back or stays away."""

import json
import logging
import time

import numpy as np
import pytest

from network.harness import NAMES, PATIENCE, PowerCut, eventually
from veil_coordinator.relay.logs import logger
from veil_core import transport
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import InputError, ProtocolError, StudyFailed
from veil_party import lead
from veil_party.member import Member
from veil_party.network.grpc_link import GrpcLink, Halted
from veil_protos import relay_pb2 as pb

AN_HOUR = {"deadline_hours": 1}
# The total of the clusters' sizes then has a standard deviation of about 20; at ε = 1 it is 135.
FAINT_NOISE = {"epsilon": 8}


@pytest.fixture
def cut_power(monkeypatch):
    """Stops a party once, when the coordinator has stored this step and before the party knows."""
    send = GrpcLink.send

    def arm(name, step):
        def send_then_die(link, envelope):
            send(link, envelope)
            if (envelope.sender, envelope.step) == (name, step):
                monkeypatch.setattr(GrpcLink, "send", send)
                raise PowerCut

        monkeypatch.setattr(GrpcLink, "send", send_then_die)

    return arm


@pytest.fixture
def pass_deadline(monkeypatch):
    """Moves the coordinator's clock on by two hours, once only this party is awaited."""

    class Clock:
        ahead = 0

        def monotonic(self):
            return time.monotonic() + self.ahead

    clock = Clock()
    monkeypatch.setattr("veil_coordinator.relay.room.time", clock)

    def advance(net, name):
        def acted():
            status = net.status()
            if status and status.awaited == [name] and 0.3 < status.seconds_waited < 3600:
                clock.ahead += 7200
            return status and (status.why_halted or status.absent)

        eventually(acted)

    return advance


def assert_charged_and_sent_once(net, names=NAMES):
    for name in names:
        ledger = net.ledger(name)
        addresses = [(sending.recipient, sending.step) for sending in ledger.sendings()]
        assert len(ledger.charges()) == 1
        assert len(addresses) == len(set(addresses)) > 0  # other bytes would be a second entry


@pytest.mark.parametrize(
    ("name", "step"),
    [("west", "points/0"), ("south", "shift"), ("north", "cluster"), ("west", "finish")],
)
def test_a_restarted_party_resends_the_same_bytes_and_pays_once(network, cut_power, name, step):
    net = network(privacy=FAINT_NOISE)
    cut_power(name, step)
    parties = {each: net.attend(each) for each in NAMES}
    assert isinstance(parties[name].exception(PATIENCE), PowerCut)
    parties[name] = net.attend(name)
    findings = [party.result(PATIENCE) for party in parties.values()]
    assert len({found.to_bytes() for found in findings}) == 1
    assert findings[0].sizes.sum() == pytest.approx(3000, abs=400)
    assert_charged_and_sent_once(net)
    assert net.status().state == pb.STATE_FINISHED


def test_a_restarted_coordinator_resumes_and_a_finished_study_can_be_fetched_again(
    network, cut_power
):
    net = network()
    cut_power("west", "refinement/1")
    north, south, west = map(net.attend, NAMES)
    west.exception(PATIENCE)
    net.stop()
    west = net.attend("west")
    net.start()
    first = {party.result(PATIENCE).to_bytes() for party in (north, south, west)}
    net.stop()
    net.start()
    assert first == {net.attend("north").result(PATIENCE).to_bytes()}
    assert_charged_and_sent_once(net)


def test_a_table_that_changed_in_between_is_refused_but_a_reordered_one_is_not(network, cut_power):
    net = network()
    cut_power("west", "size/1")
    north, _, west = map(net.attend, NAMES)
    west.exception(PATIENCE)
    header, *rows = net.tables["west"].read_text().splitlines()
    net.tables["west"].write_text("\n".join([header, "0,0,0", *rows[1:]]))
    with pytest.raises(InputError, match="has changed since this study began"):
        net.attend("west").result(PATIENCE)
    net.tables["west"].write_text("\n".join([header, *reversed(rows)]))
    assert net.attend("west").result(PATIENCE).to_bytes() == north.result(PATIENCE).to_bytes()


def test_a_site_that_stays_away_is_named_and_nobody_has_paid(network, pass_deadline):
    net = network(attendance=AN_HOUR)
    early = [net.attend("north"), net.attend("south")]
    pass_deadline(net, "west")
    for party in early:
        with pytest.raises(Halted, match="west did not join within 1 hour"):
            party.result(PATIENCE)
    assert net.ledger("north").charges() == net.ledger("north").sendings() == []
    assert net.run()[0].absent == ()


def test_a_study_that_allows_it_starts_without_a_site_and_names_it(network, pass_deadline):
    net = network(attendance=AN_HOUR | {"may_miss": 1}, privacy=FAINT_NOISE)
    early = [net.attend("north"), net.attend("south")]
    pass_deadline(net, "west")
    assert [party.result(PATIENCE).absent for party in early] == [("west",)] * 2
    assert early[0].result().sizes.sum() == pytest.approx(2000, abs=400)
    assert early[0].result().counted == ("north", "south")
    with pytest.raises(StudyFailed, match="went on without `west`"):
        net.attend("west").result(PATIENCE)
    assert net.ledger("west").charges() == []


@pytest.mark.parametrize("step", ["points/0", "mask"])
def test_a_study_that_allows_it_finishes_without_a_lost_site(
    network, cut_power, pass_deadline, step
):
    net = network(attendance=AN_HOUR | {"may_miss": 1}, privacy=FAINT_NOISE)
    cut_power("west", step)
    north, _, west = map(net.attend, NAMES)
    west.exception(PATIENCE)
    pass_deadline(net, "west")
    assert (north.result(PATIENCE).absent, north.result().counted) == (("west",), NAMES)
    assert north.result().sizes.sum() == pytest.approx(2000, abs=400)
    assert (net.status().state, net.status().absent) == (pb.STATE_FINISHED, ["west"])


@pytest.mark.parametrize(
    ("name", "step", "may_miss"), [("west", "mask", 0), ("south", "mask", 1), ("west", "size/1", 1)]
)
def test_a_site_that_cannot_be_spared_halts_the_study_until_it_returns(
    network, cut_power, pass_deadline, name, step, may_miss
):
    net = network(attendance=AN_HOUR | {"may_miss": may_miss})
    cut_power(name, step)
    parties = {each: net.attend(each) for each in NAMES}
    parties.pop(name).exception(PATIENCE)
    pass_deadline(net, name)
    for party in parties.values():
        with pytest.raises(Halted, match=f"{name} did not answer step"):
            party.result(PATIENCE)
    assert net.run()[0].absent == ()
    assert_charged_and_sent_once(net)


def test_the_lead_does_not_let_the_coordinator_leave_out_whom_it_likes(network, monkeypatch):
    net = network()
    net.links()
    notice = Envelope(COORDINATOR, "north", "absent/west", b"")
    monkeypatch.setattr(GrpcLink, "receive", lambda link: notice)
    with pytest.raises(ProtocolError, match="cannot spare"):
        net.attend("north").result(PATIENCE)


def test_going_on_without_a_site_needs_a_study_that_trusts_nobody(network):
    with pytest.raises(InputError, match="may_miss"):
        network(attendance={"may_miss": 1}, privacy={"honest_parties": 2})


def test_a_party_stays_joined_through_many_pings_and_status_shows_who_is_awaited(
    network, command, monkeypatch
):
    monkeypatch.setattr(transport, "PING_SECONDS", 0.15)  # a mismatch then shows within one poll
    net = network()
    early = [net.attend("north"), net.attend("south")]
    eventually(lambda: net.news.count("The study is waiting for west to join.") == 2)
    assert "waiting for west to join" in command("status", "--site", net.site_file("south"))[1]
    assert not [news for news in net.news if "again" in news]
    late = net.attend("west")
    assert all(party.result(PATIENCE) for party in (*early, late))
    assert "finished" in command("status", "--coordinator", net.address, "--keys", net.keys)[1]


def test_only_a_code_leaves_a_site_that_fails(network, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    reply = Member.reply

    def fail_at_west(member, step, request):
        if member.keyring.name == "west":
            raise ValueError("cannot convert CANARY-7431")
        return reply(member, step, request)

    monkeypatch.setattr(Member, "reply", fail_at_west)
    net = network()
    north, south, west = (party.exception(PATIENCE) for party in list(map(net.attend, NAMES)))
    assert "CANARY" in str(west)
    assert "`west` stopped: it met a fault of its own" in str(north)
    stored = b"".join(path.read_bytes() for path in (net.folder / "state").iterdir())
    assert "CANARY" not in f"{north} {south} {net.status()} {caplog.text} {stored}"
    events = [json.loads(record.message) for record in caplog.records if record.name == logger.name]
    assert "halted" in {event["event"] for event in events}


def test_twelve_parties_finish_under_secure_aggregation(network):
    names = [f"site-{number}" for number in range(12)]
    privacy = FAINT_NOISE | {"masking": "joint", "honest_parties": 12}
    findings = network(names=names, rows=250, privacy=privacy).run()
    assert len({found.to_bytes() for found in findings}) == 1
    assert np.sort(findings[0].sizes) == pytest.approx([1000] * 3, abs=400)


def test_a_lead_that_gives_up_tells_the_others(network, monkeypatch):
    def give_up(*_):
        raise StudyFailed("no party has any rows")

    monkeypatch.setattr("veil_party.protocol.conduct", give_up)
    with pytest.raises(Halted, match="`north` stopped"):
        list(map(network().attend, NAMES))[1].result(PATIENCE)


def test_a_result_of_the_wrong_shape_is_not_accepted(network, monkeypatch):
    hand_out, sound = lead.hand_out, []

    def hand_out_too_few_sizes(consortium, findings):
        sound.append(findings)
        hand_out(consortium, findings.model_copy(update={"sizes": findings.sizes[:1]}))

    monkeypatch.setattr(lead, "hand_out", hand_out_too_few_sizes)
    net = network()
    errors = [party.exception(PATIENCE) for party in list(map(net.attend, NAMES))]
    assert all(errors[1:])  # the second may have heard of the halt first
    assert any("does not have the study's shape" in str(error) for error in errors)
    (findings,) = sound
    assert findings.fit(net.study)
    for part in ("parties", "axes", "variances", "unrefined_centres", "centre_noise", "crossing"):
        assert not findings.model_copy(update={part: getattr(findings, part)[1:]}).fit(net.study)
