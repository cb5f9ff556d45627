"""One data set's record of what was approved, what was charged and what was sent."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from veil_core.errors import InputError, Refused
from veil_party.gate.accounting import Cost, combined, exact

FORMAT = 1
LOCK_SECONDS = 600  # another run holds the lock while it computes one answer
LARGEST_PIECE = 2**26  # SQLite stores no value over a gigabyte, and masked rows can be more

_TABLES = (
    """CREATE TABLE charges (
        study TEXT PRIMARY KEY, name TEXT, time TEXT, rho TEXT, pure_epsilon TEXT,
        neighbours TEXT, honest_parties INTEGER, noise INTEGER)""",
    """CREATE TABLE answers (
        study TEXT REFERENCES charges, step TEXT, time TEXT, query TEXT, currency TEXT,
        share INTEGER, PRIMARY KEY (study, step))""",
    """CREATE TABLE pieces (
        study TEXT, step TEXT, start INTEGER, body BLOB, PRIMARY KEY (study, step, start))""",
    "CREATE TABLE digests (study TEXT, subject TEXT, digest TEXT, PRIMARY KEY (study, subject))",
    "CREATE TABLE decisions (study TEXT, name TEXT, time TEXT, person TEXT, approved INTEGER)",
    """CREATE TABLE sendings (
        study TEXT, time TEXT, recipient TEXT, step TEXT, size INTEGER, sha256 TEXT,
        UNIQUE (study, recipient, step, sha256))""",
)


@dataclass(frozen=True)
class StoredAnswer:
    query: str  # the query's hash
    body: bytes


@dataclass(frozen=True)
class Decision:
    study: str  # the study's hash, here and below
    name: str
    time: str
    by: str
    approved: bool


@dataclass(frozen=True)
class Charge:
    study: str
    name: str
    time: str
    cost: Cost


@dataclass(frozen=True)
class Sending:
    study: str
    time: str
    recipient: str
    step: str
    size: int
    sha256: str


class Ledger:
    """Without a path it lasts as long as the object, which suits one `fit` of an estimator."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        try:
            if path and not path.exists():
                path.touch(mode=0o600)
            self._database = sqlite3.connect(
                path or ":memory:", LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{path}: cannot be opened as a ledger: {error}") from None
        with self.locked():
            [(found,)] = self._run("PRAGMA user_version")
            if found == 0:
                for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                    self._run(statement)
        if found > FORMAT:
            raise InputError(f"{path}: written by a newer veilcluster; upgrade to open it")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out, and make the block's changes all or nothing."""
        self._run("BEGIN IMMEDIATE")
        try:
            yield
            self._run("COMMIT")
        finally:
            self._database.rollback()

    def close(self) -> None:
        self._database.close()

    def charges(self) -> list[Charge]:
        rows = self._run("SELECT * FROM charges ORDER BY rowid")
        return [
            Charge(
                study, name, time, Cost(Fraction(rho), Fraction(pure), rule, honest, bool(noise))
            )
            for study, name, time, rho, pure, rule, honest, noise in rows
        ]

    def total(self) -> Cost:
        return combined([charge.cost for charge in self.charges()])

    def is_charged(self, study: str) -> bool:
        return bool(self._run("SELECT 1 FROM charges WHERE study = ?", study))

    def total_with(self, study: str, cost: Cost) -> Cost:
        """The total once the study with this hash is paid for, as it may be already."""
        return self.total() if self.is_charged(study) else combined([self.total(), cost])

    def check_room(self, study: str, name: str, cost: Cost, cap: float, delta: float) -> None:
        if self.is_charged(study):
            return
        after = self.total_with(study, cost).epsilon(delta)
        if after > exact(cap):
            before = self.total().epsilon(delta)
            raise Refused(
                f"{name} would take this data set from ε = {float(before):.4g} "
                f"to {float(after):.4g}, past its cap of {cap:g} (policy.total_epsilon)"
            )

    def charge(self, study: str, name: str, cost: Cost, cap: float, delta: float) -> None:
        """Record the whole cost of the study with this hash, once, unless it passes the cap."""
        with self.locked():
            self.check_room(study, name, cost, cap, delta)
            amounts = str(cost.rho), str(cost.pure_epsilon)
            row = study, name, _now(), *amounts, cost.neighbours, cost.honest_parties, cost.noise
            self._run("INSERT OR IGNORE INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def decide(self, study: str, name: str, by: str, *, approved: bool) -> None:
        row = study, name, _now(), by, approved
        self._run("INSERT INTO decisions VALUES (?, ?, ?, ?, ?)", *row)

    def decisions(self) -> list[Decision]:
        rows = self._run("SELECT * FROM decisions ORDER BY rowid")
        return [Decision(study, name, time, by, bool(yes)) for study, name, time, by, yes in rows]

    def verdict(self, study: str) -> bool | None:
        """Whether the latest decision approved the study, if there has been one."""
        found = self._run("SELECT approved FROM decisions WHERE study = ? ORDER BY rowid", study)
        return bool(found[-1][0]) if found else None

    def is_approved(self, study: str) -> bool:
        return bool(self.verdict(study))

    def digest(self, study: str, subject: str) -> str | None:
        found = self._run(
            "SELECT digest FROM digests WHERE study = ? AND subject = ?", study, subject
        )
        return next((digest for (digest,) in found), None)

    def fix(self, study: str, subject: str, digest: str) -> bool:
        """Record something that must not change during a study. False if it has."""
        self._run("INSERT OR IGNORE INTO digests VALUES (?, ?, ?)", study, subject, digest)
        return self.digest(study, subject) == digest

    def record_sending(self, study: str, recipient: str, step: str, size: int, sha256: str) -> None:
        """Sending the same bytes again, as after a restart, adds no entry."""
        row = study, _now(), recipient, step, size, sha256
        self._run("INSERT OR IGNORE INTO sendings VALUES (?, ?, ?, ?, ?, ?)", *row)

    def sendings(self) -> list[Sending]:
        rows = self._run("SELECT * FROM sendings ORDER BY rowid")
        return [Sending(*row) for row in rows]

    def answer(self, study: str, step: str) -> StoredAnswer | None:
        found = self._run("SELECT query FROM answers WHERE study = ? AND step = ?", study, step)
        if not found:
            return None
        return StoredAnswer(found[0][0], self._body(study, step))

    def spent(self, study: str, currency: str) -> int:
        """The shares of the study's ρ, or of its pure ε, that its stored answers used."""
        shares = self._run(
            "SELECT share FROM answers WHERE study = ? AND currency = ?", study, currency
        )
        return sum(share for (share,) in shares)

    def store(self, study: str, step: str, answer: StoredAnswer, currency: str, share: int) -> None:
        """Call this inside `locked`."""
        row = study, step, _now(), answer.query, currency, share
        self._run("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", *row)
        self._keep(study, step, answer.body)

    def once(self, study: str, inputs: bytes, compute: Callable[[], bytes]) -> bytes:
        """Keep the result of slow work that has no noise, so that a restart need not repeat it."""
        name = f"work on {hashlib.sha256(inputs).hexdigest()}"  # no step has a space
        if not (body := self._body(study, name)):
            body = compute()
            with self.locked():
                self._keep(study, name, body)
        return body

    def _body(self, study: str, step: str) -> bytes:
        pieces = self._run(
            "SELECT body FROM pieces WHERE study = ? AND step = ? ORDER BY start", study, step
        )
        return b"".join(piece for (piece,) in pieces)

    def _keep(self, study: str, step: str, body: bytes) -> None:
        for start in range(0, len(body), LARGEST_PIECE):
            piece = memoryview(body)[start : start + LARGEST_PIECE]
            self._run("INSERT INTO pieces VALUES (?, ?, ?, ?)", study, step, start, piece)

    def _run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(sql, values).fetchall()
        except sqlite3.Error as error:  # such as a full disk, or a file that is no ledger
            raise InputError(f"{self._path}: cannot be used as a ledger: {error}") from None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
