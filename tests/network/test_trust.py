"""Who may connect, and as whom."""

import shutil
import stat
from dataclasses import replace
from datetime import timedelta

import grpc
import pytest

from fixtures import cube_study
from network.harness import PATIENCE
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import InputError, Refused
from veil_core.study import read_study
from veil_core.tls.authority import create_authority, read_authority
from veil_core.tls.kit import read_kit, request_certificate, withdrawn_serials
from veil_core.tls.pem import public_pem
from veil_party.network.enquiries import greeting, statuses
from veil_party.network.grpc_link import GrpcLink
from veil_party.network.route import Blocked
from veil_protos import relay_pb2 as pb
from veil_protos.relay_pb2_grpc import RelayStub

EXPIRED = timedelta(hours=-1)


def reissue_coordinator(net, hosts, life=timedelta(days=1)):
    net.stop()
    read_authority(net.keys).sign([request_certificate(net.keys, COORDINATOR, hosts)], life)
    net.start()


def test_a_name_that_the_certificate_lacks_is_shown_beside_those_it_has(network):
    net = network()
    reissue_coordinator(net, ("localhost",))
    with pytest.raises(Refused, match=r"dials `127\.0\.0\.1`, but it is valid only for localhost"):
        net.link("north")
    reissue_coordinator(net, ("localhost", "127.0.0.1"))
    for host in ("localhost", "127.0.0.1"):
        assert greeting(net.site("north", coordinator=f"{host}:{net.address.port}").route()).version


def test_an_expired_coordinator_is_named_with_its_date(network, monkeypatch):
    net = network()
    with pytest.raises(InputError, match=r"expired on \d{4}-\d\d-\d\d"):
        reissue_coordinator(net, ("127.0.0.1",), EXPIRED)
    with monkeypatch.context() as unaware:  # as if it had expired while the coordinator ran
        unaware.setattr("veil_core.tls.kit.date_problem", lambda certificate: None)
        net.start()
    with pytest.raises(Refused, match=r"coordinator's certificate: it expired on \d{4}-\d\d-\d\d"):
        net.link("north")


def test_renewal_revives_an_expired_site_with_the_same_study(network, command):
    net = network()
    read_authority(net.keys).renew("north", EXPIRED)
    with pytest.raises(InputError, match=r"expired on .* certs renew"):
        net.link("north")
    assert command("certs", "renew", "north", "--keys", net.keys)[0] == 0
    net.link("north")


def test_a_site_with_the_kit_of_another_is_refused(network, tmp_path):
    net = network()
    north, south, _ = net.links()
    north.send(question := Envelope("north", "south", "size/1", b""))
    borrowed = tmp_path / "borrowed"
    borrowed.mkdir()
    for path in net.keys.glob("south.*"):
        shutil.copy(path, borrowed)
    with pytest.raises(InputError, match="no keys for `west`; it holds those of `south`"):
        net.attend("west", keys=borrowed).result(PATIENCE)
    for path in list(borrowed.iterdir()):
        path.rename(path.with_stem("west"))
    with pytest.raises(InputError, match="belongs to `south`, not to `west`"):
        net.site("west", keys=borrowed).route()
    with pytest.raises(Refused, match="in its own name only"):
        net.link("west").send(Envelope("south", "north", "size/1", b"forged"))
    assert south.receive() == question
    south.send(answer := Envelope("south", "north", "size/1", b"true"))
    assert north.receive() == answer


def test_members_of_other_studies_get_nothing(network):
    net = network()
    pair = net.study.changed(parties=net.study.parties[:2])
    net.link("north", pair)
    assert statuses(net.site("west").route()) == []
    with pytest.raises(Refused, match="does not list `west`"):
        net.link("west", pair)


def test_a_certificate_with_the_right_name_and_another_key_is_not_the_party(network, tmp_path):
    net = network()
    authority = read_authority(net.keys)
    request = request_certificate(tmp_path / "new", "south")
    with pytest.raises(InputError, match="another key already holds the name"):
        authority.sign([request])
    authority.withdraw("south")
    authority.sign([request])
    link = GrpcLink(net.site("south", keys=tmp_path / "new").route(), net.study)
    with pytest.raises(Refused, match="does not list `south` with its certified key"):
        link.join()


def test_withdrawal_cuts_off_an_open_connection_for_good(network, command):
    net = network()
    _, south, _ = net.links()
    assert command("certs", "withdraw", "south", "--keys", net.keys)[0] == 0
    with pytest.raises(Refused, match="withdrawn"):
        south.receive()
    assert command("certs", "sign", net.keys / "south.csr", "--keys", net.keys)[0] == 2
    assert "south" not in command("certs", "list", "--keys", net.keys)[1]
    net.link("north")


def test_outsiders_and_plaintext_get_no_answer(network, tmp_path):
    net = network()
    route, foreign = net.site("north").route(), tmp_path / "foreign"
    create_authority(foreign).sign([request_certificate(foreign, "north")])
    outsider = read_kit(foreign, "north")
    with pytest.raises(Refused, match="this consortium did not issue"):
        greeting(replace(route, kit=outsider))
    with pytest.raises(Blocked, match="does not accept"):
        greeting(replace(route, kit=replace(outsider, authority=route.kit.authority)))
    anonymous = grpc.ssl_channel_credentials(public_pem(route.kit.authority))
    target, direct = str(net.address), [("grpc.enable_http_proxy", 0)]
    for channel in (
        grpc.insecure_channel(target, direct),
        grpc.secure_channel(target, anonymous, direct),
    ):
        with channel, pytest.raises(grpc.RpcError) as failure:
            RelayStub(channel).Greet(pb.GreetRequest(), timeout=PATIENCE)
        assert failure.value.code() == grpc.StatusCode.UNAVAILABLE


def test_keys_are_private_and_never_overwritten(tmp_path, command):
    command("certs", "create", "--keys", tmp_path)
    command("certs", "request", "north", "--keys", tmp_path)
    keys = {
        path: path.read_bytes() for path in tmp_path.rglob("*.*") if b"PRIVATE" in path.read_bytes()
    }
    assert sorted(path.name for path in keys) == ["authority.key", "north.key", "north.seal"]
    assert command("certs", "create", "--keys", tmp_path)[0] == 2
    assert command("certs", "request", "north", "--keys", tmp_path)[0] == 0
    for path, content in keys.items():
        assert (stat.S_IMODE(path.stat().st_mode), path.read_bytes()) == (0o600, content)


@pytest.mark.parametrize(
    "arguments",
    [
        ["../north"],
        ["coordinator"],
        ["coordinator", "--host", "cluster.example.org:443"],
        ["north", "--host", "cluster.example.org"],
    ],
)
def test_a_bad_request_writes_nothing(tmp_path, command, arguments):
    assert command("certs", "request", *arguments, "--keys", tmp_path / "keys")[0] == 2
    assert not list(tmp_path.iterdir())


def test_signing_pins_parties_and_keeps_the_comments_of_the_study(tmp_path, command):
    study = tmp_path / "study.toml"
    study.write_text(f"# agreed in May\n{cube_study().to_toml()}")
    create_authority(tmp_path)
    requests = [request_certificate(tmp_path, name) for name in ("south", "north")]
    sign = ("certs", "sign", "--study", study, "--keys", tmp_path)
    assert command(*sign, *requests)[0] == 0
    before = read_study(study)
    command("certs", "withdraw", "north", "--keys", tmp_path)
    assert command(*sign, request_certificate(tmp_path / "new", "north"))[0] == 0
    after = read_study(study)
    assert after.roster == ("south", "north")
    assert [old == new for old, new in zip(before.parties, after.parties, strict=True)] == [
        True,
        False,
    ]
    assert study.read_text().startswith("# agreed in May")


def test_sites_refuse_a_withdrawn_coordinator_and_accept_its_successor(network, command):
    net = network()
    assert "Each site" in command("certs", "withdraw", COORDINATOR, "--keys", net.keys)[1]
    with pytest.raises(Refused, match=r"coordinator's certificate: .* has been withdrawn"):
        net.link("north")
    (net.keys / "coordinator.key").unlink()
    reissue_coordinator(net, ("127.0.0.1",))
    net.link("north")


def test_with_a_list_the_channel_trusts_only_the_certificate_that_was_checked(network):
    net = network()
    read_authority(net.keys).withdraw("west")
    with net.site("north").route().channel() as channel:
        reissue_coordinator(net, ("127.0.0.1",))
        with pytest.raises(grpc.RpcError, match="CERTIFICATE_VERIFY_FAILED"):
            RelayStub(channel).Greet(pb.GreetRequest(), timeout=PATIENCE)


def test_a_withdrawal_outlasts_its_list_and_covers_the_sealing_key(tmp_path):
    authority = create_authority(tmp_path)
    authority.sign([request_certificate(tmp_path, name) for name in ("north", "west")])
    authority.withdraw("west").unlink()
    (tmp_path / "west.key").unlink()
    with pytest.raises(InputError, match="was withdrawn"):
        authority.sign([request_certificate(tmp_path, "west")])
    authority.withdraw("north")
    assert len(withdrawn_serials(tmp_path, authority.certificate)) == 2


def test_a_request_is_signed_only_under_the_name_of_its_file(tmp_path):
    request = request_certificate(tmp_path, COORDINATOR, ("localhost",))
    with pytest.raises(InputError, match="asks for the name `coordinator`"):
        create_authority(tmp_path).sign([request.rename(tmp_path / "north.csr")])
    assert not list(tmp_path.glob("*.crt"))
