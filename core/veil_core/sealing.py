"""Keys that two parties share, so that the coordinator can neither read nor forge their mail."""

from dataclasses import replace

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from veil_core.envelopes import Envelope
from veil_core.errors import InputError, ProtocolError
from veil_core.study import Study


def pin(private_key: X25519PrivateKey) -> str:
    """The text by which a study pins a party's key."""
    return private_key.public_key().public_bytes_raw().hex()


class Keyring:
    """One party's secrets in one study."""

    def __init__(self, study: Study, name: str, private_key: X25519PrivateKey) -> None:
        self._pins = {party.name: party.key for party in study.parties}
        if name not in self._pins:
            listed = ", ".join(self._pins) or "none"
            raise InputError(f"`{name}` is not a party of this study; it lists: {listed}")
        if self._pins[name] != pin(private_key):
            raise InputError(f"the study pins another key for `{name}` than this site holds")
        self.name = name
        self._study_hash = study.hash
        self._private_key = private_key
        self._secrets: dict[str, bytes] = {}

    def shared_key(self, other: str, purpose: bytes) -> bytes:
        """32 bytes that only this party and `other` can derive. With itself, a private secret."""
        if other not in self._pins:
            raise ProtocolError(f"`{other}` is not a party of this study")
        if other not in self._secrets:
            theirs = X25519PublicKey.from_public_bytes(bytes.fromhex(self._pins[other]))
            self._secrets[other] = self._private_key.exchange(theirs)
        return HKDF(SHA256(), 32, self._study_hash.encode(), purpose).derive(self._secrets[other])

    def seal(self, envelope: Envelope) -> Envelope:
        # SIV needs no nonce, so a restarted party sends the very same bytes.
        cipher = AESSIV(self.shared_key(envelope.recipient, b"seal"))
        return replace(envelope, body=cipher.encrypt(envelope.body, _address(envelope)))

    def unseal(self, envelope: Envelope) -> Envelope:
        cipher = AESSIV(self.shared_key(envelope.sender, b"seal"))
        try:
            return replace(envelope, body=cipher.decrypt(envelope.body, _address(envelope)))
        except InvalidTag:
            raise ProtocolError(
                f"a message was not sealed by `{envelope.sender}` for this study and step"
            ) from None


def _address(envelope: Envelope) -> list[bytes]:
    return [envelope.sender.encode(), envelope.recipient.encode(), envelope.step.encode()]
