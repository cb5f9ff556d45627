"""A link that drops all it is given, and tells neither end."""

import socket
import threading
from contextlib import suppress

from network.harness import PATIENCE, eventually, in_thread
from veil_core import transport
from veil_core.envelopes import Envelope
from veil_party.network.grpc_link import GrpcLink


class Wire:
    """One forwarded connection. Once silent, it does not even pass on that an end has hung up."""

    def __init__(self, near, port):
        self.silent = threading.Event()
        far = socket.create_connection(("127.0.0.1", port))
        self.party_gone = in_thread(self._pour, near, far)
        self.coordinator_gone = in_thread(self._pour, far, near)

    def _pour(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(2**16):
                if not self.silent.is_set():
                    sink.sendall(data)
            if not self.silent.is_set():
                sink.shutdown(socket.SHUT_RDWR)


def test_both_ends_give_up_a_silent_link_and_the_party_dials_again(network, monkeypatch):
    monkeypatch.setattr(transport, "PING_SECONDS", 0.3)
    monkeypatch.setattr(transport, "PONG_SECONDS", 1.0)
    net, wires = network(), []
    north, _, _ = net.links()

    def forward(listener):
        while True:
            wires.append(Wire(listener.accept()[0], net.address.port))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        in_thread(forward, listener)
        site = net.site("south", coordinator=f"127.0.0.1:{listener.getsockname()[1]}")
        south = GrpcLink(site.route(), net.study)
        south.join()
        silenced = list(eventually(lambda: wires))
        for wire in silenced:
            wire.silent.set()
        north.send(question := Envelope("north", "south", "size/1", b""))
        assert in_thread(south.receive).result(PATIENCE) == question
        south.close()
        for wire in silenced:
            wire.party_gone.result(PATIENCE), wire.coordinator_gone.result(PATIENCE)
        listener.shutdown(socket.SHUT_RDWR)
