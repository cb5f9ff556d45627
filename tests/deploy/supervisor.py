"""Run one study with a forked process for each role, strike it, and restart what was struck."""

import ctypes
import heapq
import itertools
import json
import os
import selectors
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from deploy import roles
from deploy.wires import Wires
from veil_core.envelopes import COORDINATOR
from veil_core.errors import VeilError

PATIENCE = 240  # seconds without progress after which a study counts as stuck
OUTAGE_SECONDS = 0.05  # the longest cut of a link
STRAY_CHANCE = 0.02  # that a new point is followed by a kill at an arbitrary instant
STRAY_SECONDS = 0.01
LINK = "link"
SIGNAL_AT_PARENTS_DEATH = 1  # an option of prctl


@dataclass(frozen=True)
class Fault:
    victim: str
    step: str
    moment: str


class Supervisor:
    """A fault strikes the first time that its point is reached, if the case wants it."""

    def __init__(self, folder, study, case, rng):
        self.faults, self.errors, self.finished = [], [], set()
        self.offered = {}  # the digest of all that was ever about to leave
        self.away = None
        self._folder, self._study, self._case, self._rng = folder, study, case, rng
        self._leaves_at = case.leaves_at and rng.choice(case.leaves_at)
        self._selector = selectors.PollSelector()  # a fork would share epoll's state
        self._wires = Wires(self._selector, study.roster)
        self._running, self._seen, self._timers = {}, set(), []
        self._spent = set()  # reports from points at which every fault has struck
        self._order, self._is_over = itertools.count(), False
        self._progress = time.monotonic()

    def run(self):
        try:
            self._start(COORDINATOR)
            for name, port in self._wires.ports.items():
                site = self._folder / f"{name}.site"
                site.write_text(f'coordinator = "127.0.0.1:{port}"\n{site.read_text()}')
                self._start(name)
            while set(self._running) != {COORDINATOR}:
                self._turn()
            self._timers.clear()
            self._is_over = True
            while not self._wires.coordinator:
                self._turn()
            os.kill(self._running[COORDINATOR][0], signal.SIGTERM)
            while self._running:
                self._turn()
        finally:
            for name in list(self._running):
                self._reap(name, signal.SIGKILL)
            self._close_sockets()

    def _turn(self):
        now = time.monotonic()
        assert now - self._progress < PATIENCE, f"stuck, with {list(self._running)} running"
        if self._timers and self._timers[0][0] <= now:
            heapq.heappop(self._timers)[-1]()
            return
        for key, _ in self._selector.select(self._timers[0][0] - now if self._timers else 1):
            if self._selector.get_map().get(key.fd) is key:  # an earlier handler may have closed it
                key.data()

    def _later(self, longest, action):
        due = time.monotonic() + self._rng.uniform(0, longest)
        heapq.heappush(self._timers, (due, next(self._order), action))

    def _start(self, name):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._selector.register(ours, selectors.EVENT_READ, partial(self._hear, name, ours))
        if not (pid := os.fork()):
            try:
                os._exit(self._be(name, roles.Line(name, theirs, self._spent)))
            finally:
                traceback.print_exc()
                os._exit(70)
        theirs.close()
        self._running[name] = pid, ours

    def _be(self, name, pause):
        ctypes.CDLL(None).prctl(SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)
        self._close_sockets()
        tempfile.tempdir = str(self._folder)  # a killed Ray cannot remove its own
        log = os.open(self._folder / f"{name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log, stream.fileno())
        try:
            if name == COORDINATOR:
                roles.run_coordinator(pause, self._folder, self._case)
            else:
                roles.run_party(pause, self._folder, name)
        except VeilError as error:
            pause("error", text=str(error))
            return error.exit_status
        return 0

    def _close_sockets(self):
        for key in self._selector.get_map().values():
            key.fileobj.close()

    def _reap(self, name, number=0):
        pid, line = self._running.pop(name)
        os.kill(pid, number)
        self._selector.unregister(line)
        line.close()
        if name == COORDINATOR:
            self._wires.coordinator = None
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _hear(self, name, line):
        if not (text := line.recv(2**16)):
            self._ended(name, self._reap(name))
            return
        point = json.loads(text)
        answer = False
        match point:
            case {"port": port}:
                self._wires.coordinator = port
            case {"awaited": awaited}:
                answer = awaited == [self.away]
            case {"text": error}:
                self.errors.append((name, error))
            case _:
                struck = len(self.faults)
                self._reached(name, point)
                if len(self.faults) == struck:
                    self._spent.add((name, text))
        with suppress(OSError):  # it has been killed
            line.send(json.dumps(answer).encode())

    def _ended(self, name, status):
        if status == 0:
            assert name != COORDINATOR or self._is_over, "the coordinator ended by itself"
            self.finished.add(name)
        else:
            is_clear = self.away and name in dict(self.errors)
            assert is_clear, f"{name} ended with status {status}: {self.errors}"
        if self.away and self.errors and set(self._running) == {COORDINATOR}:  # do as they say
            self.away = None
            for party in self._study.roster:
                self._start(party)

    def _reached(self, name, point):
        step, moment = point["step"], point["moment"]
        if "digest" in point:
            first = self.offered.setdefault((name, point["recipient"], step), point["digest"])
            assert point["digest"] == first, f"{name} released {step} twice with different bytes"
        place = name, step, moment, point.get("sender"), point.get("recipient")
        is_new = place not in self._seen
        self._seen.add(place)
        if is_new:
            self._progress = time.monotonic()
        if self._is_over:
            return
        kind = step.partition("/")[0]
        if (name, kind, moment) == (self._study.roster[-1], self._leaves_at, "unsent"):
            self.away, self._leaves_at = name, None
            self.faults.append(Fault(name, kind, "stays away"))
            self._reap(name, signal.SIGKILL)
            return
        is_own = point.get("sender") == COORDINATOR
        if self._strikes(Fault(name, kind, f"own reply {moment}" if is_own else moment)):
            self._restart(name)
        elif moment in ("unsent", "unacknowledged") and self._strikes(Fault(LINK, kind, moment)):
            party = point["recipient"] if is_own else point.get("sender", name)
            self._wires.cut(party)
            self._later(OUTAGE_SECONDS, partial(self._wires.restore, party))
        elif is_new and self._rng.random() < STRAY_CHANCE:
            self._later(STRAY_SECONDS, partial(self._stray, kind))

    def _stray(self, kind):
        fault = Fault(self._rng.choice(sorted(self._running)), kind, "any instant")
        if not self.away and self._strikes(fault):
            self._restart(fault.victim)

    def _strikes(self, fault):
        if fault in self.faults or not self._case.wants(fault):
            return False
        self.faults.append(fault)
        return True

    def _restart(self, name):
        self._reap(name, signal.SIGKILL)
        self._start(name)
