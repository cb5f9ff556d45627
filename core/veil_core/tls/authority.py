"""The consortium's certificate authority. It decides who may connect, and can read no mail."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import ExtendedKeyUsageOID

from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError
from veil_core.tls.certificates import Identity, identity_of
from veil_core.tls.kit import WITHDRAWN_FILE, check_identity, new_tls_key, withdrawn_serials
from veil_core.tls.pem import (
    read_certificate,
    read_pem,
    read_tls_key,
    write_key,
    write_public,
)

AUTHORITY_LIFE = timedelta(days=20 * 365)
CERTIFICATE_LIFE = timedelta(days=365)
BACKDATING = timedelta(days=1)  # so that a site whose clock is slow can connect at once


@dataclass(frozen=True)
class Authority:
    folder: Path
    key: ec.EllipticCurvePrivateKey = field(repr=False)
    certificate: x509.Certificate

    def sign(self, requests: list[Path], life: timedelta = CERTIFICATE_LIFE) -> list[Path]:
        """Write each certificate beside its request, or none if any request is refused."""
        holders = {identity_of(held).name.lower(): held.public_key() for held in self.members()}
        read = [read_request(path) for path in requests]
        for path, request in zip(requests, read, strict=True):
            name = identity_of(request).name
            if name.lower() != path.stem.lower():  # the signer judges a request by its file
                raise InputError(
                    f"{path}: asks for the name `{name}`. If that is its sender's, rename the "
                    f"file to {name}.csr"
                )
            if holders.setdefault(name.lower(), request.public_key()) != request.public_key():
                raise InputError(
                    f"{path}: another key already holds the name `{name}`; if that key is lost, "
                    f"run `veilcluster certs withdraw {name}` first"
                )
            if any(_share_a_key(old, request) for old in self._withdrawn()):
                raise InputError(
                    f"{path}: one of its keys was withdrawn; its site must make a request in an "
                    "empty folder"
                )
        return [
            self._issue(identity_of(request), request.public_key(), life, path.parent)
            for path, request in zip(requests, read, strict=True)
        ]

    def renew(self, name: str, life: timedelta = CERTIFICATE_LIFE) -> Path:
        """Certify a member's keys for longer. Studies that pin them stay valid."""
        newest = self._held_by(name)[-1]
        return self._issue(identity_of(newest), newest.public_key(), life, self.folder)

    def withdraw(self, name: str) -> Path:
        """Add every certificate of a member to the list of those that are refused."""
        now = datetime.now(UTC)
        listed = x509.CertificateRevocationListBuilder(
            issuer_name=self.certificate.subject, last_update=now, next_update=now + AUTHORITY_LIFE
        )
        for certificate in [*self._withdrawn(), *self._held_by(name)]:
            entry = x509.RevokedCertificateBuilder(certificate.serial_number, now).build()
            listed = listed.add_revoked_certificate(entry)
        signed, path = listed.sign(self.key, SHA256()), self.folder / WITHDRAWN_FILE
        write_public(self._register / WITHDRAWN_FILE, signed)  # the other copy may be moved away
        write_public(path, signed)
        return path

    def members(self) -> list[x509.Certificate]:
        """The certificates that were issued and not withdrawn, the oldest first."""
        withdrawn = self._withdrawn_serials()
        return [issued for issued in self._issued() if issued.serial_number not in withdrawn]

    def _withdrawn_serials(self) -> frozenset[int]:
        on_record = withdrawn_serials(self._register, self.certificate)
        return on_record | withdrawn_serials(self.folder, self.certificate)

    def _withdrawn(self) -> list[x509.Certificate]:
        withdrawn = self._withdrawn_serials()
        if not withdrawn:
            return []
        return [issued for issued in self._issued() if issued.serial_number in withdrawn]

    def _issued(self) -> list[x509.Certificate]:
        return [read_certificate(path) for path in sorted(self._register.glob("*.crt"))]

    @property
    def _register(self) -> Path:
        return self.folder / "authority" / "issued"

    def _held_by(self, name: str) -> list[x509.Certificate]:
        members = self.members()
        held = [member for member in members if identity_of(member).name == name]
        if not held:
            names = ", ".join(sorted({identity_of(member).name for member in members})) or "none"
            raise InputError(f"`{name}` holds no certificate; the members are: {names}")
        return held

    def _issue(
        self, identity: Identity, key: CertificatePublicKeyTypes, life: timedelta, folder: Path
    ) -> Path:
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if identity.name == COORDINATOR:  # no party's certificate can pose as the server
            usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
        certificate = (
            _draft(identity.subject(), key, self.certificate.subject, life)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
            .add_extension(identity.alternative_names(), critical=False)
            .sign(self.key, SHA256())
        )
        moment = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        write_public(self._register / f"{moment}-{identity.name}.crt", certificate)
        path = folder / f"{identity.name}.crt"
        write_public(path, certificate, self.certificate)
        return path


def create_authority(folder: Path) -> Authority:
    key_file, certificate_file = _files(folder)
    if key_file.exists():
        raise InputError(f"{key_file}: an authority exists already; a new one needs a new folder")
    key, name = new_tls_key(), Identity("veilcluster consortium authority").subject()
    certificate = (
        _draft(name, key.public_key(), name, AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, SHA256())
    )
    write_public(certificate_file, certificate)
    write_key(key_file, key)
    return Authority(folder, key, certificate)


def read_authority(folder: Path) -> Authority:
    key_file, certificate_file = _files(folder)
    if not key_file.exists():
        raise InputError(f"{folder}: holds no authority; run `veilcluster certs create` first")
    key = read_tls_key(key_file)
    return Authority(folder, key, read_certificate(certificate_file))


def read_request(path: Path) -> x509.CertificateSigningRequest:
    request = read_pem(path, x509.load_pem_x509_csr, "a certificate request")
    try:
        if not request.is_signature_valid:
            raise ValueError("it was changed after its site made it")
        check_identity(identity_of(request))
    except ValueError as error:
        raise InputError(f"{path}: cannot be signed: {error}") from None
    return request


def _share_a_key(held: x509.Certificate, request: x509.CertificateSigningRequest) -> bool:
    pin = identity_of(request).pin
    return held.public_key() == request.public_key() or bool(pin and pin == identity_of(held).pin)


def _files(folder: Path) -> tuple[Path, Path]:
    return folder / "authority" / "authority.key", folder / "authority" / "authority.crt"


def _draft(
    subject: x509.Name, key: CertificatePublicKeyTypes, issuer: x509.Name, life: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key,
        serial_number=x509.random_serial_number(),
        not_valid_before=now - BACKDATING,
        not_valid_after=now + life,
    )
