"""Secure aggregation: masks that cancel only in the sum of every party's answer to one query."""

from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from veil_core.arrays import Ints
from veil_core.errors import InputError
from veil_core.sealing import Keyring

RING_HALF = 2**63  # sums are 64-bit integers, read as signed
NOISE_TAIL = 12  # standard deviations; the noise passes this once in 1e32 draws


def add_masks(sums: Ints, keyring: Keyring, roster: Sequence[str], binding: bytes) -> Ints:
    """Add a stream for each later party and subtract one for each earlier, modulo 2⁶⁴.

    The keys depend on the study's hash, and so on its run and roster. `binding` adds the step and
    the whole query: parties that were asked different things send masks that do not cancel.
    """
    masked = sums.astype(np.int64)
    for other in roster:
        if other != keyring.name:
            key = keyring.shared_key(other, b"mask" + binding)  # used once, so the nonce is fixed
            stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
            mask = np.frombuffer(stream.update(bytes(masked.nbytes)), "<i8").reshape(sums.shape)
            masked += mask if keyring.name < other else -mask
    return masked


def check_ring(parties: int, most_rows: int, largest_term: int, largest_scale: float) -> None:
    """Refuse, from public figures alone, a study whose sums could wrap around."""
    room = RING_HALF - NOISE_TAIL * largest_scale * parties**0.5
    if room <= 0:
        raise InputError("privacy.epsilon is too small for 64-bit sums at this δ; raise it")
    if parties * most_rows * largest_term >= room:
        raise InputError(
            f"{parties} parties of up to {most_rows:,} rows could overflow the 64-bit sums; "
            f"lower privacy.most_rows to {int(room / parties / largest_term) - 1:,} or less"
        )
