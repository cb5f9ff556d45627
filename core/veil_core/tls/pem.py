"""Keys and certificates as files."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from veil_core.errors import InputError
from veil_core.files import read_bytes, replacing, write_text

T = TypeVar("T")
Public = x509.Certificate | x509.CertificateSigningRequest | x509.CertificateRevocationList


def read_pem(path: Path, load: Callable[[bytes], T], what: str) -> T:
    data = read_bytes(path)
    try:
        return load(data)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"{path}: not {what}, or damaged") from None


def read_certificate(path: Path) -> x509.Certificate:
    return read_pem(path, x509.load_pem_x509_certificate, "a certificate")


def read_tls_key(path: Path) -> EllipticCurvePrivateKey:
    if not isinstance(key := _read_key(path), EllipticCurvePrivateKey):
        raise InputError(f"{path}: not a P-256 key, as `veilcluster certs` makes them")
    return key


def read_x25519_key(path: Path) -> X25519PrivateKey:
    if not isinstance(key := _read_key(path), X25519PrivateKey):
        raise InputError(f"{path}: not a sealing key, as `veilcluster certs` makes them")
    return key


def _read_key(path: Path) -> PrivateKeyTypes:
    return read_pem(path, lambda data: load_pem_private_key(data, None), "a private key")


def public_pem(item: Public) -> bytes:
    return item.public_bytes(Encoding.PEM)


def private_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def write_public(path: Path, *items: Public) -> None:
    write_text(path, b"".join(map(public_pem, items)).decode())


def write_key(path: Path, key: PrivateKeyTypes) -> None:
    with replacing(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(private_pem(key))
