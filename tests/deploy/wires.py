"""Each party's link to the coordinator, as a TCP forwarder on loopback that can be cut."""

import selectors
import socket
from contextlib import suppress
from functools import partial


class Wires:
    """It has no thread, so that its owner may fork. Each selector key holds its handler."""

    def __init__(self, selector, names):
        self.coordinator = None  # its port, while it listens
        self.cut_off = set()
        self.ports = {}
        self._selector = selector
        self._pairs = {name: set() for name in names}
        for name in names:
            listener = socket.create_server(("127.0.0.1", 0))
            self.ports[name] = listener.getsockname()[1]
            selector.register(listener, selectors.EVENT_READ, partial(self._accept, name, listener))

    def cut(self, name):
        self.cut_off.add(name)
        for pair in list(self._pairs[name]):
            self._hang_up(name, pair)

    def restore(self, name):
        self.cut_off.discard(name)

    def _accept(self, name, listener):
        near, _ = listener.accept()
        if name in self.cut_off or not self.coordinator:
            return near.close()
        try:
            far = socket.create_connection(("127.0.0.1", self.coordinator))
        except OSError:
            return near.close()
        pair = near, far
        self._pairs[name].add(pair)
        for source, sink in (pair, pair[::-1]):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            forward = partial(self._forward, name, pair, source, sink)
            self._selector.register(source, selectors.EVENT_READ, forward)
        return None

    def _forward(self, name, pair, source, sink):
        with suppress(OSError):
            if data := source.recv(2**16):
                sink.sendall(data)
                return
        self._hang_up(name, pair)

    def _hang_up(self, name, pair):
        if pair in self._pairs[name]:
            self._pairs[name].remove(pair)
            for end in pair:
                self._selector.unregister(end)
                end.close()
