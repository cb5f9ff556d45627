"""One member's keys and certificate. The keys are made where they are used, and stay there."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256

from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError
from veil_core.sealing import pin
from veil_core.study import check_name
from veil_core.tls.certificates import Identity, date_problem, identity_of, is_issued_by
from veil_core.tls.pem import read_pem, read_tls_key, read_x25519_key, write_key, write_public

WITHDRAWN_FILE = "withdrawn.crl"


@dataclass(frozen=True)
class Kit:
    """What one end of a connection needs."""

    key: ec.EllipticCurvePrivateKey = field(repr=False)
    certificate: x509.Certificate
    authority: x509.Certificate
    withdrawn: frozenset[int]  # serial numbers, as listed when the kit was read


def new_tls_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())  # gRPC cannot use Ed25519


def check_identity(identity: Identity) -> None:
    """Raise ValueError unless this is a party with a pin, or the coordinator with host names."""
    if identity.name != COORDINATOR:
        check_name(identity.name)
        if identity.hosts:
            raise ValueError("only the coordinator has host names")
        if not re.fullmatch(r"[0-9a-f]{64}", identity.pin):
            raise ValueError("it names no sealing key; make it with `veilcluster certs request`")
    elif not identity.hosts:
        raise ValueError("give the name that sites will dial, as in `--host cluster.example.org`")
    for host in identity.hosts:
        if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", host):
            try:
                ip_address(host)
            except ValueError:
                raise ValueError(f"{host!r} is not a host name or address without a port") from None


def request_certificate(folder: Path, name: str, hosts: tuple[str, ...] = ()) -> Path:
    """Write the request that the authority signs. Keys that already exist are kept."""
    key_file, sealing_file = folder / f"{name}.key", folder / f"{name}.seal"
    key = read_tls_key(key_file) if key_file.exists() else new_tls_key()
    sealing_key = (
        read_sealing_key(folder, name) if sealing_file.exists() else X25519PrivateKey.generate()
    )
    identity = Identity(name, "" if name == COORDINATOR else pin(sealing_key), hosts)
    try:
        check_identity(identity)
    except ValueError as error:
        raise InputError(f"cannot request a certificate for `{name}`: {error}") from None
    write_key(key_file, key)
    if identity.pin:
        write_key(sealing_file, sealing_key)
    request = (
        x509.CertificateSigningRequestBuilder(identity.subject())
        .add_extension(identity.alternative_names(), critical=False)
        .sign(key, SHA256())
    )
    path = folder / f"{name}.csr"
    write_public(path, request)
    return path


def read_sealing_key(folder: Path, name: str) -> X25519PrivateKey:
    return read_x25519_key(_own_file(folder, name, "seal"))


def read_kit(folder: Path, name: str) -> Kit:
    key_file, path = _own_file(folder, name, "key"), folder / f"{name}.crt"
    key = read_tls_key(key_file)
    if not path.exists():
        raise InputError(f"{path}: missing; have {name}.csr signed, and save the answer here")
    chain = read_pem(path, x509.load_pem_x509_certificates, "a certificate")
    if len(chain) != 2 or not is_issued_by(*chain):
        raise InputError(f"{path}: incomplete; use the whole file that `certs sign` wrote")
    certificate, authority = chain
    if (holder := identity_of(certificate).name) != name:
        raise InputError(f"{path}: this certificate belongs to `{holder}`, not to `{name}`")
    if certificate.public_key() != key.public_key():
        raise InputError(f"{path}: was issued for another key than {key_file}; request a new one")
    if problem := date_problem(certificate):
        raise InputError(f"{path}: the certificate {problem}")
    return Kit(key, certificate, authority, withdrawn_serials(folder, authority))


def withdrawn_serials(folder: Path, authority: x509.Certificate) -> frozenset[int]:
    path = folder / WITHDRAWN_FILE
    if not path.exists():
        return frozenset()
    listed = read_pem(path, x509.load_pem_x509_crl, "a list of withdrawn certificates")
    key = authority.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey) or not listed.is_signature_valid(key):
        raise InputError(f"{path}: was not signed by this consortium's authority")
    return frozenset(entry.serial_number for entry in listed)


def _own_file(folder: Path, name: str, extension: str) -> Path:
    path = folder / f"{name}.{extension}"
    if not path.exists():
        others = ", ".join(f"`{key.stem}`" for key in sorted(folder.glob(f"*.{extension}")))
        hint = (
            f"it holds those of {others}" if others else f"run `veilcluster certs request {name}`"
        )
        raise InputError(f"{folder}: has no keys for `{name}`; {hint}")
    return path
