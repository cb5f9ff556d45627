"""What the coordinator accepts, keeps and refuses."""

import logging
import os
import shutil
import threading
from dataclasses import replace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from network.harness import PATIENCE, eventually, in_thread
from veil_coordinator.relay import service
from veil_coordinator.relay import studies as relay
from veil_coordinator.relay.room import Room
from veil_coordinator.relay.server import ServerSettings, serving
from veil_core.envelopes import COORDINATOR, LARGEST_BODY, Envelope
from veil_core.errors import InputError, ProtocolError, Refused, StudyFailed
from veil_core.transport import PIECE, VERSION, Address, label_of, parcels
from veil_party.network.enquiries import statuses
from veil_party.network.grpc_link import Halted
from veil_protos import relay_pb2 as pb
from veil_protos.relay_pb2_grpc import RelayStub

QUESTION = Envelope("north", "south", "size/1", b"how many?")


class Echo:
    """Stands in for the clustering, and returns what it is sent."""

    def __init__(self, handled=None):
        self.handled = [] if handled is None else handled

    def handle(self, envelope):
        self.handled.append(envelope)
        return [Envelope(COORDINATOR, envelope.sender, envelope.step, envelope.body)]

    def close(self):
        pass


def raw(net, name):
    """A stub without the link's good manners, and the study's ticket."""
    stub, study = RelayStub(net.site(name).route().channel()), net.study
    json = study.model_dump_json().encode()
    request = pb.JoinRequest(version=VERSION, study_hash=study.hash, study_json=json)
    return stub, stub.Join(request).ticket


def test_a_body_far_over_the_grpc_limit_travels_both_ways(network):
    north, _, _ = network(new_part=lambda study: Echo()).links()
    body = os.urandom(200_000 * 20 * 8)
    north.send(Envelope("north", COORDINATOR, "cluster", body))
    assert north.receive().body == body


def test_an_upload_that_is_cut_short_or_damaged_is_never_clustered(network):
    handled = []
    net = network(new_part=lambda study: Echo(handled))
    north, _, _ = net.links()
    stub, ticket = raw(net, "north")
    whole = Envelope("north", COORDINATOR, "cluster", os.urandom(3 * PIECE))
    label = label_of(whole, ticket)
    with pytest.raises(grpc.RpcError, match="cut short"):
        stub.Send(parcels(label, whole.body[: 2 * PIECE]))
    with pytest.raises(grpc.RpcError, match="does not match"):
        stub.Send(parcels(label, bytes(3 * PIECE)))
    north.send(whole)
    north.receive()
    assert handled == [whole]


def test_a_repeated_envelope_counts_once_and_a_changed_one_is_refused(network):
    north, south, _ = network().links()
    second = Envelope("north", "south", "size/2", b"")
    for envelope in (QUESTION, QUESTION, second):
        north.send(envelope)
    with pytest.raises(ProtocolError, match="other bytes"):
        north.send(Envelope("north", "south", "size/1", b"fresh noise"))
    assert [south.receive(), south.receive()] == [QUESTION, second]


def test_mail_outlasts_the_coordinator_and_a_new_link_starts_from_the_first(network):
    net = network()
    north, south, _ = net.links()
    north.send(QUESTION)
    net.stop()
    waiting = in_thread(south.receive)
    eventually(lambda: any("Trying the coordinator again" in news for news in net.news))
    net.start()
    assert waiting.result(PATIENCE) == QUESTION
    assert net.link("south").receive() == QUESTION
    assert (net.status().step, net.status().awaited) == ("size/1", ["south"])


def test_a_party_notices_that_the_coordinator_lost_its_mail(network):
    net = network()
    _, south, _ = net.links()
    net.stop()
    shutil.rmtree(net.folder / "state")
    net.start()
    net.link("north")
    with pytest.raises(StudyFailed, match="lost its folder"):
        south.receive()


@pytest.mark.parametrize(
    ("envelope", "complaint"),
    [
        (Envelope("south", "north", "never-asked", b""), "out of turn"),
        (Envelope("south", "west", "size/1", b""), "out of turn"),
        (Envelope("south", COORDINATOR, "cluster", b""), "out of turn"),
        (Envelope("south", COORDINATOR, "points/0", b""), "out of turn"),
        (Envelope("north", "nobody", "size/1", b""), "not another member"),
        (Envelope("north", "south", "line\nbreak", b""), "malformed"),
        (Envelope("north", "south", "absent/west", b""), "malformed"),
    ],
)
def test_an_envelope_out_of_order_is_refused(network, envelope, complaint):
    net = network()
    links = dict(zip(net.study.roster, net.links(), strict=True))
    with pytest.raises(ProtocolError, match=complaint):
        links[envelope.sender].send(envelope)


def test_limits_are_enforced_from_the_label_alone(network):
    net = network(quota=2 * PIECE)
    net.links()
    stub, ticket = raw(net, "north")
    for size, complaint in ((LARGEST_BODY + 1, "at most 128 MiB"), (3 * PIECE, "quota")):
        label = label_of(QUESTION, ticket)
        label.size = size
        with pytest.raises(grpc.RpcError, match=complaint):
            stub.Send(iter([pb.Parcel(label=label)]))


def test_one_party_cannot_open_studies_without_end(network, monkeypatch):
    monkeypatch.setattr(relay, "MOST_UNFINISHED", 2)
    net = network()
    net.link("north"), net.link("north", net.study.changed(run=2))
    with pytest.raises(Refused, match="2 unfinished studies"):
        net.link("north", net.study.changed(run=3))
    net.link("south", net.study.changed(run=3))


def test_a_party_whose_uploads_hang_holds_up_nobody_else(network):
    net = network()
    north, south, _ = net.links()
    north.send(Envelope("north", "west", "size/1", b""))
    stub, ticket = raw(net, "west")
    release = threading.Event()

    def hanging():
        yield pb.Parcel(label=label_of(Envelope("west", "north", "size/1", b"never"), ticket))
        release.wait()

    calls = [stub.Send.future(hanging()) for _ in range(service.MOST_CALLS + 1)]
    refused = eventually(lambda: [call for call in calls if call.done()])
    assert "calls open" in refused[0].details()
    north.send(QUESTION)
    assert south.receive() == QUESTION
    release.set()


def test_a_long_computation_does_not_hold_up_another_study(network):
    release = threading.Event()

    class Slow(Echo):
        def handle(self, envelope):
            release.wait()
            return super().handle(envelope)

    net = network(new_part=lambda study: Slow() if study.run == 1 else Echo())
    north, _, _ = net.links()
    north.send(Envelope("north", COORDINATOR, "cluster", b"slow"))
    other = net.study.changed(run=2, roles={"lead": "south"})
    _, south, _ = (net.link(name, other) for name in other.roster)
    south.send(Envelope("south", COORDINATOR, "cluster", b"quick"))
    assert south.receive().body == b"quick"
    release.set()
    assert north.receive().body == b"slow"
    assert len(statuses(net.site("west").route())) == 2


def test_a_failed_computation_is_rebuilt_from_the_mail(network):
    class Broken(Echo):
        def handle(self, envelope):
            raise RuntimeError("a worker was lost")

    parts = iter([Broken(), Echo()])
    north, _, _ = network(new_part=lambda study: next(parts)).links()
    north.send(Envelope("north", COORDINATOR, "cluster", b"again"))
    assert north.receive().body == b"again"


def test_a_failed_computation_is_given_time_before_the_study_halts(network, monkeypatch):
    monkeypatch.setattr(relay, "PAUSES", (0, 0, 3600))
    attempts = []

    def fail(study):
        attempts.append(study)
        raise OSError("a node is starting again")

    net = network(new_part=fail)
    net.links()[0].send(QUESTION)
    eventually(lambda: len(attempts) == 2)
    assert (net.status().state, len(attempts)) == (pb.STATE_RUNNING, 2)
    net.stop()
    monkeypatch.setattr(relay, "PAUSES", (0, 0.01))
    net.start()
    with pytest.raises(Halted, match="computation failed"):
        net.link("west").receive()


def test_a_new_link_sends_only_what_the_coordinator_lacks(network, monkeypatch):
    net = network()
    net.links()[0].send(QUESTION)
    north, asked, holds = net.link("north"), [], Room.holds
    monkeypatch.setattr(
        Room, "holds", lambda room, label: asked.append(label) or holds(room, label)
    )
    north.send(QUESTION)
    assert asked == []
    with pytest.raises(ProtocolError, match="other bytes"):
        north.send(replace(QUESTION, body=b"fresh noise"))
    north.send(to_west := replace(QUESTION, recipient="west"))
    assert net.link("west").receive() == to_west


def test_waiting_mail_of_any_sizes_arrives_whole_and_in_order(network):
    north, south, _ = network().links()
    sizes = [0, 5, PIECE - 2048, 0, 0, 2 * PIECE + 1, PIECE, 7]
    mail = [Envelope("north", "south", f"size/{n}", os.urandom(s)) for n, s in enumerate(sizes)]
    for envelope in mail:
        north.send(envelope)
    assert [south.receive() for _ in mail] == mail


def test_no_file_holds_the_points_of_a_finished_study(network):
    class Mute(Echo):
        def handle(self, envelope):
            return super().handle(envelope) if envelope.step == "finish" else []

    net = network(new_part=lambda study: Mute(), names=["north", "south"])
    north, south = net.links()

    def stored():
        return b"".join(path.read_bytes() for path in (net.folder / "state").iterdir())

    north.send(Envelope("north", COORDINATOR, "points/0", b"CANARY" * 5000))
    assert b"CANARY" in stored()
    for recipient in ("south", COORDINATOR):
        north.send(Envelope("north", recipient, "finish", b""))
    south.send(Envelope("south", "north", "finish", b""))
    eventually(lambda: net.status().state == pb.STATE_FINISHED)
    assert b"CANARY" not in stored()


def test_malformed_points_halt_the_study_and_name_their_sender(network):
    north, south, _ = network().links()
    north.send(Envelope("north", "south", "mask", b""))
    south.send(Envelope("south", COORDINATOR, "points/0", b"not points"))
    with pytest.raises(Halted, match="`south` sent a bad message"):
        north.receive()


def test_idle_studies_are_forgotten(network, monkeypatch):
    net = network()
    net.links()[0].send(QUESTION)
    net.stop()
    monkeypatch.setattr(relay, "KEEP_SECONDS", 0)
    net.start()
    assert net.status() is None


def test_the_health_check_answers(network):
    with network().site("north").route().channel() as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_a_second_coordinator_shares_neither_the_port_nor_the_folder(network):
    net = network()
    for listen, folder, complaint in (
        (net.address, "other", "cannot listen"),
        (Address("127.0.0.1", 0), "state", "another coordinator"),
    ):
        settings = ServerSettings(listen, net.keys, net.folder / folder, 0)
        with pytest.raises(InputError, match=complaint), serving(settings, Echo):
            pass


def test_downloads_that_are_abandoned_use_up_no_calls(network, caplog):
    caplog.set_level(logging.INFO)
    net = network()
    north, south, _ = net.links()
    north.send(large := Envelope("north", "south", "size/1", os.urandom(12 * PIECE)))
    stub, ticket = raw(net, "south")
    for _ in range(service.MOST_CALLS + 1):
        stream = stub.Receive(pb.ReceiveRequest(ticket=ticket))
        next(stream)
        stream.cancel()
    assert south.receive() == large
    assert '"fault"' not in caplog.text
