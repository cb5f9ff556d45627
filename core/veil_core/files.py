"""Writing files so that a failure leaves nothing half-written."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from veil_core.errors import InputError

_DRAFT, _LOCK, _FILES = ".draft-", "veilcluster.lock", "files"


@contextmanager
def drafting(parent: Path) -> Iterator[Path]:
    """Yield an empty hidden folder in `parent`, which lasts as long as the block."""
    remove_abandoned_drafts(parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=_DRAFT) as name, ExitStack() as stack:
        Path(name, _LOCK).touch()
        with suppress(sqlite3.Error):  # where locks fail, no draft is ever taken for abandoned
            stack.enter_context(_locked(Path(name, _LOCK)))
        # The files exist only under the lock, so that no live draft passes for abandoned.
        files = Path(name, _FILES).absolute()
        files.mkdir()
        stack.callback(shutil.rmtree, files, ignore_errors=True)
        yield files


def drafts_in(parent: Path) -> list[Path]:
    """The folders that `drafting` has yielded there, in any process. One may go at any moment."""
    return [entry / _FILES for entry in parent.iterdir() if entry.name.startswith(_DRAFT)]


def remove_abandoned_drafts(parent: Path) -> None:
    """A killed process leaves its draft behind, and that may hold labels or rows."""
    for lock in parent.glob(f"{_DRAFT}*/{_LOCK}"):
        with suppress(OSError, sqlite3.Error):
            if (lock.parent / _FILES).exists():
                # The files go first: without their lock, they would pass for live ones for good.
                with _locked(lock):
                    shutil.rmtree(lock.parent / _FILES)  # fails if its owner has just finished
                shutil.rmtree(lock.parent)


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    """SQLite's lock ends with its process, and is the same on every system.

    Taking it creates no file, not even a journal: the owner may be removing the folder.
    """
    existing = f"{lock.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(existing, uri=True, timeout=0)) as database:
        database.execute("PRAGMA journal_mode = OFF")
        database.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` only if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with drafting(path.parent) as folder:
            draft = folder / path.name
            yield draft
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
