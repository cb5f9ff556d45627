"""Everything the coordinator remembers: studies, who joined them, and their envelopes."""

import secrets
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError

FORMAT = 1
ROW_COST = 1024  # what an envelope counts against its sender's quota, besides its body

_SCHEMA = f"""
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
PRAGMA user_version = {FORMAT};
CREATE TABLE IF NOT EXISTS studies (
    ticket TEXT PRIMARY KEY, opener TEXT, touched REAL, size INTEGER, json BLOB);
CREATE TABLE IF NOT EXISTS joined (
    ticket TEXT REFERENCES studies ON DELETE CASCADE, party TEXT, PRIMARY KEY (ticket, party));
CREATE TABLE IF NOT EXISTS labels (
    number INTEGER PRIMARY KEY AUTOINCREMENT, ticket TEXT REFERENCES studies ON DELETE CASCADE,
    sender TEXT, recipient TEXT, step TEXT, size INTEGER, sha256 BLOB, stored REAL,
    UNIQUE (ticket, sender, recipient, step));
CREATE TABLE IF NOT EXISTS bodies (
    number INTEGER PRIMARY KEY REFERENCES labels ON DELETE CASCADE, body BLOB);
"""


@dataclass(frozen=True)
class Label:
    """All of an envelope but its body."""

    sender: str
    recipient: str
    step: str
    size: int
    sha256: bytes

    @property
    def address(self) -> tuple[str, str, str]:
        return self.sender, self.recipient, self.step


class Mailbox:
    """One SQLite file, used from one thread. A change is on disk before its method returns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / "mail.sqlite"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=0)
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL")
            if self._db.execute("PRAGMA user_version").fetchone()[0] not in (0, FORMAT):
                raise InputError(f"{path}: was written by another release of veilcluster")
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            hint = "; another coordinator is using this folder" if "locked" in str(error) else ""
            raise InputError(f"{path}: cannot be opened: {error}{hint}") from None
        self.bytes_held = self._count_bytes()

    def close(self) -> None:
        self._db.close()

    def open_study(self, json: bytes, opener: str) -> str:
        ticket, size = secrets.token_hex(16), len(json) + ROW_COST
        with self._db:
            row = (ticket, opener, time.time(), size, json)
            self._db.execute("INSERT INTO studies VALUES (?, ?, ?, ?, ?)", row)
        self.bytes_held[opener] += size
        return ticket

    def studies(self) -> list[tuple[str, str, bytes]]:
        """Each study's ticket, opener and text, the oldest first."""
        return self._db.execute(
            "SELECT ticket, opener, json FROM studies ORDER BY rowid"
        ).fetchall()

    def join(self, ticket: str, parties: Iterable[str]) -> None:
        with self._db:
            rows = ((ticket, party) for party in parties)
            self._db.executemany("INSERT INTO joined VALUES (?, ?)", rows)

    def touch(self, ticket: str) -> None:
        with self._db:
            self._db.execute("UPDATE studies SET touched=? WHERE ticket=?", (time.time(), ticket))

    def joined(self, ticket: str) -> set[str]:
        rows = self._db.execute("SELECT party FROM joined WHERE ticket=?", (ticket,))
        return {party for (party,) in rows}

    def store(self, ticket: str, label: Label, body: IO[bytes]) -> int:
        """Keep an envelope, and return its number. Numbers only grow."""
        with self._db:
            row = (ticket, *label.address, label.size, label.sha256, time.time())
            added = self._db.execute("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
            number = added.lastrowid or 0
            self._db.execute("INSERT INTO bodies VALUES (?, zeroblob(?))", (number, label.size))
            with self._db.blobopen("bodies", "body", number) as blob:
                shutil.copyfileobj(body, blob)
        self.bytes_held[label.sender] += label.size + ROW_COST
        return number

    def labels(self, ticket: str) -> list[tuple[int, Label]]:
        rows = self._db.execute(
            "SELECT number, sender, recipient, step, size, sha256 FROM labels "
            "WHERE ticket=? ORDER BY number",
            (ticket,),
        )
        return [(number, Label(*label)) for number, *label in rows]

    def read(self, number: int, start: int = 0, length: int = -1) -> bytes:
        with self._db.blobopen("bodies", "body", number, readonly=True) as blob:
            blob.seek(start)
            return blob.read(length)

    def discard_own_mail(self, ticket: str) -> None:
        """Drop the masked points of a finished study. Parties may still collect their mail."""
        with self._db:
            deleted = self._db.execute(
                "DELETE FROM bodies WHERE number IN "
                "(SELECT number FROM labels WHERE ticket=? AND recipient=?)",
                (ticket, COORDINATOR),
            )
        if deleted.rowcount:
            self._after_deleting()

    def forget_idle(self, seconds: float) -> list[str]:
        """Delete the studies in which nothing has happened for so long; return their tickets."""
        with self._db:
            rows = self._db.execute(
                "DELETE FROM studies WHERE touched < :then AND NOT EXISTS (SELECT 1 FROM labels "
                "WHERE labels.ticket = studies.ticket AND stored >= :then) RETURNING ticket",
                {"then": time.time() - seconds},
            ).fetchall()
        self._after_deleting()  # at each start too, in case the last one was cut short
        return [ticket for (ticket,) in rows]

    def _after_deleting(self) -> None:
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log still holds what was deleted
        self.bytes_held = self._count_bytes()

    def _count_bytes(self) -> Counter[str]:
        rows = self._db.execute(
            "SELECT party, sum(size) FROM (SELECT opener AS party, size FROM studies UNION ALL "
            "SELECT sender, size + ? FROM labels JOIN bodies USING (number)) GROUP BY party",
            (ROW_COST,),
        )
        return Counter(dict(rows))
