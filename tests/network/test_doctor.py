"""`doctor` names each thing that can be wrong, and a party works through a proxy."""

import base64
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from network.harness import PATIENCE, in_thread
from veil_party.network.enquiries import greeting
from veil_party.network.proxy import check_proxy, choose_proxy

LOGIN = "data:pass word"


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if (
            self.headers["Proxy-Authorization"]
            != f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
        ):
            return self.send_error(407)
        self.server.targets.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as onward:
            self.send_response(200)
            self.end_headers()
            in_thread(pour, onward, self.connection)
            return pour(self.connection, onward)

    def log_message(self, *_):
        pass


def pour(source, sink):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)


@pytest.fixture
def proxy(monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.targets = True, []
        server.place = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def doctor(command):
    def failures(net, prefix=""):
        site = net.site_file("west")
        site.write_text(f"{prefix}\n{site.read_text()}")
        status, printed = command("doctor", net.folder / "study.toml", "--site", site)
        failed = [line for line in printed.splitlines() if line.startswith("FAILED")]
        assert status == (2 if failed else 0)
        return "\n".join(failed)

    return failures


def test_a_sound_site_passes_and_nothing_is_joined_or_charged(network, doctor):
    net = network()
    assert doctor(net) == ""
    assert net.status() is None
    assert net.ledger("west").charges() == []


def test_name_lookup(network, doctor, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    net = network()
    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert "name lookup: cannot find" in doctor(net)


def test_a_closed_port_does_not_hide_a_bad_table(network, doctor):
    net = network()
    net.stop()
    net.tables["west"].write_text("x0,x1\n0,0\n")
    port, table = doctor(net).splitlines()
    assert f"port: cannot connect to {net.address}" in port
    assert "x2" in table


def test_clock_and_version(network, doctor, monkeypatch):
    monkeypatch.setattr("veil_coordinator.relay.service.VERSION", "99.0.0")
    ahead = SimpleNamespace(time=lambda: time.time() + 3600)
    monkeypatch.setattr("veil_coordinator.relay.service.time", ahead)
    version, clock = doctor(network()).splitlines()
    assert "and the coordinator 99.0.0" in version
    assert "minutes behind" in clock


def test_another_version_of_the_study(network, doctor):
    net = network()
    edited = net.study.changed(seed=5)
    net.link("north", edited)
    assert f"another version, {edited.hash[:16]}" in doctor(net)


def test_a_proxy_that_refuses_is_named_without_its_password(network, doctor, proxy):
    failure = doctor(network(), f'proxy = "http://data:wrong-secret@{proxy.place}"')
    assert f"proxy: {proxy.place} does not reach" in failure
    assert "407" in failure
    assert "wrong-secret" not in failure


def test_a_study_runs_through_a_proxy(network, doctor, proxy):
    net = network()
    assert doctor(net, f'proxy = "http://data:pass%20word@{proxy.place}"') == ""
    proxy.targets.clear()
    parties = [net.attend(name) for name in net.study.roster]
    assert all(party.result(PATIENCE) for party in parties)
    assert proxy.targets == [str(net.address)]


def test_the_proxy_of_the_environment_is_used_except_for_loopback(monkeypatch):
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example.org:3128")
    assert choose_proxy(None, "cluster.example.org") == "http://proxy.example.org:3128"
    assert choose_proxy(None, "127.0.0.1") is None
    assert choose_proxy("none", "cluster.example.org") is None


def test_the_proxy_of_the_site_file_is_used_whatever_no_proxy_says(network, proxy, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    net = network()
    greeting(net.site("west", proxy=f"http://data:pass%20word@{proxy.place}").route())
    assert proxy.targets == [str(net.address)]


def test_a_password_that_breaks_the_address_of_the_proxy_is_not_shown():
    with pytest.raises(ValueError, match="%2F") as refusal:
        check_proxy("http://data:s3cret/x@127.0.0.1:9")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("name", ["doctor", "party"])
def test_a_study_cannot_steer_the_terminal_through_an_error(network, command, name):
    net = network()
    path = net.folder / "forged.toml"
    path.write_text(net.study.changed(name="bp\r\x1b[2Kok     approval: on record").to_toml())
    out = ("--out", net.folder / "out") if name == "party" else ()
    status, printed = command(name, path, "--site", net.site_file("west"), *out)
    assert (status, "is not approved" in printed) == (2, True)
    assert not {"\r", "\x1b"} & set(printed)
