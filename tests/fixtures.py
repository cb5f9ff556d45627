"""Small studies, tables and gates that many tests share."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from veil_core.sealing import Keyring, pin
from veil_core.study import Study
from veil_party.gate.gate import Gate
from veil_party.gate.queries import Batch
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy

NO_NOISE = {"masking": "rows", "noise": False}


def cube_study(width=3, k=3, **sections):
    columns = {f"x{index}": {"bounds": [-1, 1]} for index in range(width)}
    study = Study.model_validate({"name": "test", "clustering": {"k": k}, "columns": columns})
    return study.changed(**sections)


def blobs(count, width=3, k=3, deviation=0.06, seed=0):
    """Well-separated clusters in the cube, and each row's cluster."""
    rng = np.random.default_rng(seed)
    candidates = rng.uniform(-0.7, 0.7, (200, k, width))
    gaps = np.linalg.norm(candidates[:, :, None] - candidates[:, None], axis=3) + 9 * np.eye(k)
    centres = candidates[gaps.min(axis=(1, 2)).argmax()]
    truth = rng.integers(k, size=count)
    return np.clip(rng.normal(centres[truth], deviation), -1, 1), truth


def table(features, outcomes=None):
    features = np.asarray(features, np.float32)
    return Batch(features, features[:, :0] if outcomes is None else np.float32(outcomes))


def dealt(features, parties=3):
    return {f"site-{index}": table(features[index::parties]) for index in range(parties)}


def with_parties(study, names=("north",)):
    """The study with these parties pinned, and their keyrings."""
    keys = {name: X25519PrivateKey.generate() for name in names}
    study = study.changed(parties=[{"name": name, "key": pin(key)} for name, key in keys.items()])
    return study, [Keyring(study, name, key) for name, key in keys.items()]


def open_gate(study, rows, keyring=None, ledger=None):
    if keyring is None:
        study, (keyring,) = with_parties(study)
    return Gate(rows, study, keyring, ledger or Ledger(), Policy.allowing(study))
