"""What the parties of a vertical study say to each other. All of it travels sealed."""

from typing import Literal

from veil_core.findings import Release, Selection
from veil_core.wire import IntMatrix, IntVector, Matrix, Message, Vector

BLIND, REBLIND, ALIGN, VERDICT, CENTRES, CROSS = (
    "blind",
    "reblind",
    "align",
    "verdict",
    "centres",
    "cross",
)

Secret = Literal["ids", "spelling"]


class Ask(Message):
    """A request that its step's name says all about."""


class Blinded(Message):
    points: bytes  # curve points, end to end


class Alignment(Message):
    places: IntVector  # in the party's own blinded list, in the agreed order


class Verdict(Message):
    problem: Literal["no_overlap", "spelling"] | None


class OwnCentres(Message):
    """One party's private view of its own columns. Centres are encoded rows."""

    mean: Vector
    centres: Matrix
    noise: Vector  # for each centre, the standard deviation of each coordinate
    spread: float  # of a row from its centre
    selection: Selection
    releases: tuple[Release, ...]
    reports: IntVector


class Reports(Message):
    by_party: dict[str, IntVector]


class Tables(Message):
    by_party: dict[str, IntMatrix]  # the sender's centres against each other party's reports
