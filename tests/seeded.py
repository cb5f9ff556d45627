"""Repeatable noise, for tests that judge how good a result is.

With real noise, any such test fails now and then. The product takes no seed, so its sources of
chance are swapped here. Tests of the noise itself, and of real processes, keep the real ones.
"""

import os
import zlib
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from veil_party.gate import noise
from veilcluster import direct
from veilcluster.centralised import owner


@contextmanager
def seeded(name):
    """Set NOISE_SEED to see whether a test holds for other draws too."""
    default_rng = np.random.default_rng
    rng = default_rng([int(os.environ.get("NOISE_SEED", "0")), zlib.crc32(name.encode())])

    def add_gaussian(sums, scale):
        return sums + np.rint(rng.normal(0, scale, sums.shape)).astype(np.int64)

    keys = SimpleNamespace(generate=lambda: X25519PrivateKey.from_private_bytes(rng.bytes(32)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "add_gaussian", add_gaussian)
        patch.setattr(noise, "os", SimpleNamespace(urandom=rng.bytes))
        patch.setattr(direct, "X25519PrivateKey", keys)  # the secret shift derives from a key
        patch.setattr(owner, "X25519PrivateKey", keys)
        patch.setattr(
            np.random, "default_rng", lambda seed=None: default_rng(rng if seed is None else seed)
        )
        yield
