"""Failures that users should read as a message, not as a traceback."""


class VeilError(Exception):
    exit_status = 1


class InputError(VeilError, ValueError):
    """A bad study, table or option. It may quote a cell, so it must never leave the site."""

    exit_status = 2


class Refused(InputError):
    """A site's policy, ledger or gate does not allow what was asked."""


class ProtocolError(VeilError):
    """The other side sent something malformed, forged or out of order."""


class StudyFailed(VeilError):
    """A study that had started cannot finish."""


def plain_lines(text: str, indent: str = "") -> str:
    """A message may quote another organisation's file, which must not steer the terminal."""
    return f"\n{indent}".join(map(without_controls, text.split("\n")))


def without_controls(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
