"""What may change while a site waits for the others, and what that must not cost anyone."""

import pytest

from network.harness import NAMES, PATIENCE, eventually, in_thread
from veil_coordinator.relay import room
from veil_core.errors import InputError, Refused
from veil_party.gate.gate import Gate
from veil_party.network.grpc_link import Halted
from veil_party.site.attend import attend, checked_table, on_record
from veil_party.site.site_file import read_site
from veil_protos import relay_pb2 as pb


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("veil_coordinator.relay.service.POLL_SECONDS", 0.1)


def waiting(net, name):
    party = net.attend(name)
    eventually(lambda: (status := net.status()) and name not in status.awaited)
    return party


def withdraw_approval(net, name):
    net.ledger(name).decide(net.study.hash, net.study.name, "officer", approved=False)


def test_a_second_party_command_for_one_study_is_refused_and_disturbs_nobody(network):
    net = network()
    west = waiting(net, "west")
    with pytest.raises(Refused, match="another `veilcluster party` is running"):
        net.attend("west").result(PATIENCE)
    assert all(party.result(PATIENCE) for party in (*map(net.attend, NAMES[:2]), west))


def test_of_two_tables_that_passed_their_checks_only_the_first_answers(network):
    net = network()
    ledger, first = net.ledger("west"), net.site("west")
    second = net.site("west", table=net.tables["north"])
    checked = [checked_table(site, net.study, ledger) for site in (first, second)]
    on_record(None, net.study, checked[0], ledger)
    with pytest.raises(InputError, match="has changed"):
        on_record(None, net.study, checked[1], ledger)


def test_a_waiting_study_holds_its_room_in_the_budget_until_it_ends(network):
    net = network()
    second = net.study.changed(run=2)
    net.ledger("west").decide(second.hash, second.name, "officer", approved=True)
    first = waiting(net, "west")
    with pytest.raises(Refused, match=r"are waiting for.*past its cap"):
        attend(net.site("west"), second, print, print)
    withdraw_approval(net, "west")
    assert isinstance(first.exception(PATIENCE), Refused)

    later = in_thread(attend, net.site("west"), second, print, print)
    net.link("north", second), net.link("south", second)
    eventually(net.ledger("west").charges)
    net.link("north", second).leave(pb.REASON_FAULT)
    assert isinstance(later.exception(PATIENCE), Halted)
    assert [charge.study for charge in net.ledger("west").charges()] == [second.hash]


def test_a_site_that_comes_after_a_halt_waits_for_the_others_again(network):
    net = network()
    north, _ = net.link("north"), net.link("south")
    north.leave(pb.REASON_FAULT)
    net.link("west")
    assert (net.status().state, net.status().awaited) == (pb.STATE_GATHERING, ["north", "south"])


def test_sites_that_joined_and_went_away_do_not_count(network, monkeypatch):
    monkeypatch.setattr(room, "PRESENCE_SECONDS", 0.05)
    net = network()
    net.link("north"), net.link("south")
    eventually(lambda: net.status().awaited == list(NAMES))
    net.link("west")
    assert net.status().state == pb.STATE_GATHERING


def test_an_approval_that_is_withdrawn_during_the_wait_costs_nothing(network):
    net = network()
    west = waiting(net, "west")
    withdraw_approval(net, "west")
    with pytest.raises(Refused, match="not approved"):
        west.result(PATIENCE)
    assert net.ledger("west").charges() == net.ledger("west").sendings() == []
    assert "west" in net.status().why_halted


def test_nothing_leaves_once_the_approval_is_withdrawn(network, monkeypatch):
    net, sums = network(), Gate.sums

    def withdraw_then_sum(gate, *arguments, **options):
        withdraw_approval(net, "west")
        return sums(gate, *arguments, **options)

    monkeypatch.setattr(Gate, "sums", withdraw_then_sum)
    errors = [party.exception(PATIENCE) for party in list(map(net.attend, NAMES))]
    assert [type(error) for error in errors] == [Halted, Halted, Refused]
    assert net.ledger("west").sendings() == []


def test_a_link_to_a_site_file_leads_to_the_same_ledger(network, tmp_path):
    net = network()
    link = tmp_path / "next study" / "site.toml"
    link.parent.mkdir()
    link.symlink_to(net.site_file("west"))
    assert read_site(link).ledger.resolve() == net.site("west").ledger.resolve()
