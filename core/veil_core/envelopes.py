"""How the protocol sees the network: addressed envelopes, and a link that carries them."""

from dataclasses import dataclass, field
from typing import Protocol

COORDINATOR = "coordinator"
LARGEST_BODY = 128 * 2**20


@dataclass(frozen=True)
class Envelope:
    """A sender, a recipient and a step name at most one body in a study."""

    sender: str
    recipient: str
    step: str
    body: bytes = field(repr=False)


class Link(Protocol):
    """A party's connection to everyone else in one study."""

    def send(self, envelope: Envelope) -> None:
        """Deliver an envelope. Sending the same one again, as after a restart, does nothing."""

    def receive(self) -> Envelope:
        """Wait for this party's next envelope. A new link starts again from the first one."""
