"""Step 3: a secret factor and rotation, which the coordinator never learns.

The shift hides the axes from a casual look. Only the noise protects people.
"""

import hashlib
import math

import numpy as np

from veil_core.arrays import Floats
from veil_core.envelopes import Envelope
from veil_core.errors import ProtocolError
from veil_core.sealing import Keyring
from veil_core.study import Study
from veil_core.wire import parse
from veil_party.messages import Basis, ShiftedMatrix, ShiftReply

LARGEST_FACTOR = 10.0
_SEALED_STEP = "shift/matrix"


def draw_turn(width: int, rng: np.random.Generator) -> Floats:
    """A uniformly random rotation times a log-uniform factor."""
    rotation, triangle = np.linalg.qr(rng.normal(size=(width, width)))
    factor = math.exp(rng.uniform(-1, 1) * math.log(LARGEST_FACTOR))
    return np.asarray(factor * rotation * np.sign(np.diag(triangle)))


def shift(study: Study, keyring: Keyring, basis: Basis) -> ShiftReply:
    """The shifter's part: shift the matrix and seal the result to each party."""
    # Drawn from the shifter's private key, so that it is the same after a restart.
    secret = keyring.shared_key(keyring.name, b"shift")
    turn = draw_turn(basis.frame.width(study), np.random.default_rng(list(secret)))
    body = ShiftedMatrix(basis=_hash(basis), matrix=basis.matrix @ turn).to_bytes()
    envelopes = (Envelope(keyring.name, name, _SEALED_STEP, body) for name in study.roster)
    return ShiftReply(sealed={each.recipient: keyring.seal(each).body for each in envelopes})


def open_turn(study: Study, keyring: Keyring, basis: Basis, sealed: bytes) -> Floats:
    """The matrix that takes points from the basis to the shifted space."""
    envelope = keyring.unseal(Envelope(study.shifter, keyring.name, _SEALED_STEP, sealed))
    shifted = parse(ShiftedMatrix, envelope.body)
    if shifted.basis != _hash(basis) or shifted.matrix.shape != basis.matrix.shape:
        raise ProtocolError("the lead's basis is not the one that was shifted")
    return np.linalg.lstsq(basis.matrix, shifted.matrix)[0]


def _hash(basis: Basis) -> str:
    return hashlib.sha256(basis.to_bytes()).hexdigest()
