"""Listing parties and their keys in a study file, keeping the comments of whoever wrote it."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from veil_core.errors import InputError
from veil_core.settings import validated
from veil_core.study import Study, read_study
from veil_core.tls.certificates import Identity


def with_pins(path: Path, identities: Sequence[Identity]) -> str:
    """The study's text with these parties added, or with their keys replaced."""
    listed = {party.name: party.key for party in read_study(path).parties}
    text = path.read_text(encoding="utf-8-sig")
    for name, key in {who.name: who.pin for who in identities if who.pin}.items():
        if name in listed:
            text = text.replace(listed[name], key)
        else:
            text = f"{text.rstrip()}\n\n[[parties]]\n{tomli_w.dumps({'name': name, 'key': key})}"
    try:
        validated(Study, tomllib.loads(text), str(path))
    except tomllib.TOMLDecodeError:
        raise InputError(f"{path}: remove `parties = [...]`, so that they can be added") from None
    return text
