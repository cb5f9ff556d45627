"""A consortium on loopback, with real TLS and gRPC. Its roles are threads, to keep tests quick."""

import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from fixtures import blobs, cube_study
from veil_coordinator.engine import LocalEngine
from veil_coordinator.job import Job
from veil_coordinator.relay.server import ServerSettings, serving
from veil_core.transport import Address
from veil_party.network.enquiries import statuses
from veil_party.network.grpc_link import GrpcLink
from veil_party.site.attend import attend
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import read_site
from veilcluster.rehearsal.staging import stage

NAMES = ("north", "south", "west")
PATIENCE = 240  # seconds after which a test counts as hung
QUICK = {"algorithms": ["kmeans"]}


def write_tables(folder, names=NAMES, rows=1000):
    points, _ = blobs(rows * len(names))
    tables = {name: folder / f"{name}.csv" for name in names}
    for path, part in zip(tables.values(), np.split(points, len(names)), strict=True):
        np.savetxt(path, part, "%.4f", ",", header="x0,x1,x2", comments="")
    return tables


def in_thread(function, *arguments):
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextmanager
def running(arguments, **options):
    """A process that ends with the block, where `Popen` alone would wait for it without end."""
    with subprocess.Popen(arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class PowerCut(BaseException):
    """Ends a party with no chance to say goodbye."""


class Network:
    def __init__(self, folder, names=NAMES, rows=1000, new_part=None, quota=2**30, **sections):
        self.folder, self.keys = folder, folder / "keys"
        self.tables = write_tables(folder, names, rows)
        self.study = stage(folder, cube_study(**{"clustering": QUICK} | sections), self.tables)
        self.news, self._parties, self._is_over = [], [], False
        self._new_part = new_part or (lambda study: Job(study, LocalEngine()))
        self._quota = quota
        self._server, self._links = ExitStack(), ExitStack()
        self.address = Address("127.0.0.1", self._reserve_port())
        self.start()
        for name in names:
            path = self.site_file(name)
            path.write_text(f'coordinator = "{self.address}"\n{path.read_text()}')

    def _reserve_port(self):
        """No other test gets it while the coordinator is stopped. Only Linux shares it so."""
        if sys.platform != "linux":
            return 0
        holder = self._links.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def start(self):
        settings = ServerSettings(self.address, self.keys, self.folder / "state", self._quota)
        self.address = self._server.enter_context(serving(settings, self._new_part))

    def stop(self):
        self._server.close()

    def close(self):
        """A party that is still there would go on dialling, during other tests."""
        self._is_over = True
        self.stop()
        left = wait(self._parties, PATIENCE).not_done
        self._links.close()
        assert not left

    def _hear(self, news):
        if self._is_over:
            raise PowerCut
        self.news.append(news)

    def site_file(self, name):
        return self.folder / f"{name}.site"

    def site(self, name, **changes):
        return read_site(self.site_file(name)).model_copy(update=changes)

    def ledger(self, name):
        return self._links.enter_context(closing(Ledger(self.site(name).ledger)))

    def link(self, name, study=None):
        link = GrpcLink(self.site(name).route(), study or self.study, self.news.append)
        self._links.callback(link.close)
        link.join()
        return link

    def links(self):
        return [self.link(name) for name in self.study.roster]

    def attend(self, name, **changes):
        """Start a party. The future holds its findings."""
        site = self.site(name, **changes)
        party = in_thread(lambda: attend(site, self.study, lambda step: None, self._hear)[0])
        self._parties.append(party)
        return party

    def run(self):
        parties = [self.attend(name) for name in self.study.roster]
        return [party.result(PATIENCE) for party in parties]

    def status(self):
        return next(iter(statuses(self.site(self.study.lead).route())), None)
