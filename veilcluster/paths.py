"""A guard for commands that are given their output files by name."""

from collections.abc import Iterable
from pathlib import Path

from veil_core.errors import InputError


def check_distinct(inputs: Iterable[Path], outputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that would replace an input or another output."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path}: is already in use by this command; choose another name")
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        taken.add(path.resolve())
