"""Private set intersection by commuting secret multiples on Ed25519 (Meadows 1986).

Each party blinds its ids with its own secret. Two lists can be compared only after both secrets
are on both, and only the lead gets to compare.
"""

import hashlib
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from veil_core.arrays import Ints
from veil_core.errors import InputError, ProtocolError
from veil_core.sealing import Keyring
from veil_core.study import Study
from veil_core.wire import Message
from veil_party.consortium import Consortium
from veil_party.site.ledger import Ledger
from veil_party.tables import SiteTable
from veil_party.vertical.messages import BLIND, REBLIND, Ask, Blinded, Secret

POINT_BYTES = 32
MOST_IDS = 500_000  # of one party; all the blinded lists must fit in a message


def ids_to_match(table: SiteTable) -> list[str]:
    """The plain ids, so that a different spelling can be noticed."""
    if len(table.features) > MOST_IDS:
        raise InputError(f"a vertical study takes at most {MOST_IDS:,} people from each party")
    plain = table.plain_ids
    if len(set(plain)) < len(plain):
        raise InputError(
            "two ids differ only in leading zeros or a trailing `.0`; if they are one person "
            "keep one row, and otherwise put a letter before every id, at every party"
        )
    return plain


class Blinder:
    """One party's secret for one comparison. It is the same after a restart."""

    def __init__(self, study: Study, keyring: Keyring, secret: Secret, ledger: Ledger) -> None:
        self._once = partial(ledger.once, study.hash)
        self._context = f"{study.hash}/{secret}/".encode()
        seed = hashlib.sha512(keyring.shared_key(keyring.name, b"blind" + self._context)).digest()
        self._scalar = sodium.crypto_core_ed25519_scalar_reduce(seed)

    def blind(self, texts: Iterable[str]) -> tuple[Blinded, Ints]:
        """The blinded texts, sorted so that their order says nothing, and where each came from."""
        hashes = [hashlib.sha256(self._context + text.encode()).digest() for text in texts]
        mapped = map(sodium.crypto_core_ed25519_from_uniform, hashes)
        points = _points(self._multiplied(b"texts" + b"".join(hashes), mapped))
        origins = sorted(range(len(points)), key=points.__getitem__)
        return Blinded(points=b"".join(points[i] for i in origins)), np.array(origins, int)

    def reblind(self, theirs: Blinded) -> Blinded:
        try:
            return self._multiplied(b"points" + theirs.points, _points(theirs))
        except CryptoError:
            raise ProtocolError("a blinded id is not a point of the curve's group") from None

    def _multiplied(self, source: bytes, points: Iterable[bytes]) -> Blinded:
        """This takes minutes for a large table, so the ledger keeps it for each `source`."""
        multiply = partial(sodium.crypto_scalarmult_ed25519_noclamp, self._scalar)
        products = self._once(self._context + source, lambda: b"".join(map(multiply, points)))
        return Blinded(points=products)


def intersect(consortium: Consortium, secret: Secret) -> dict[str, Ints]:
    """The lead's part: for each party, the places in its blinded list of what all have."""
    lead = consortium.member.keyring.name
    lists = consortium.ask(f"{BLIND}/{secret}", dict.fromkeys(consortium.roster, Ask()), Blinded)
    others = {name: blinded for name, blinded in lists.items() if name != lead}
    requests: dict[str, Message] = dict.fromkeys(others, lists[lead])
    requests[lead] = Blinded(points=b"".join(blinded.points for blinded in others.values()))
    twice = consortium.ask(f"{REBLIND}/{secret}", requests, Blinded)

    theirs, found = iter(_points(twice[lead])), {lead: np.arange(len(_points(lists[lead])))}
    for name, blinded in others.items():
        if len(twice[name].points) != len(lists[lead].points):
            raise ProtocolError(f"`{name}` did not return every blinded id")
        places = {next(theirs): place for place in range(len(_points(blinded)))}
        found[name] = np.array([places.get(point, -1) for point in _points(twice[name])], int)
    return _held_by_all(found)


def _held_by_all(found: Mapping[str, Ints]) -> dict[str, Ints]:
    common = np.all([places >= 0 for places in found.values()], axis=0)
    return {name: places[common] for name, places in found.items()}


def _points(blinded: Blinded) -> list[bytes]:
    data = blinded.points
    if len(data) % POINT_BYTES:
        raise ProtocolError("a list of blinded ids is cut short")
    return [data[start : start + POINT_BYTES] for start in range(0, len(data), POINT_BYTES)]
