"""What a certificate, or a request for one, says about its holder."""

from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.hashes import SHA256

PIN_PREFIX = "urn:veilcluster:pin:"
PIN_SHOWN = 16  # digits, for people to compare


@dataclass(frozen=True)
class Identity:
    name: str
    pin: str = ""  # a party's public sealing key, as a study lists it
    hosts: tuple[str, ...] = ()  # the names under which the coordinator may be dialled

    def subject(self) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, self.name)])

    def alternative_names(self) -> x509.SubjectAlternativeName:
        pins = [x509.UniformResourceIdentifier(PIN_PREFIX + self.pin)] if self.pin else []
        return x509.SubjectAlternativeName([*pins, *map(_host_entry, self.hosts)])

    def describe(self) -> str:
        return f"key {self.pin[:PIN_SHOWN]}" if self.pin else f"hosts {', '.join(self.hosts)}"

    def answers_to(self, host: str) -> bool:
        return _host_entry(host) in map(_host_entry, self.hosts)


def _host_entry(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.lower().encode("idna").decode())


def identity_of(holder: x509.Certificate | x509.CertificateSigningRequest) -> Identity:
    names = holder.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    entries = [
        entry
        for extension in holder.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for entry in extension.value
    ]
    pins = (entry.value for entry in entries if isinstance(entry, x509.UniformResourceIdentifier))
    hosts = (entry.value for entry in entries if isinstance(entry, x509.DNSName | x509.IPAddress))
    return Identity(
        name=str(names[0].value) if names else "",
        pin=next(pins, "").removeprefix(PIN_PREFIX),
        hosts=tuple(map(str, hosts)),
    )


def date_problem(certificate: x509.Certificate) -> str | None:
    """Why the certificate is not valid at this moment, if it is not."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    now = datetime.now(UTC)
    if now > end:
        return f"expired on {end:%Y-%m-%d}; the authority can run `veilcluster certs renew`"
    if now < start:
        return f"is not valid before {start:%Y-%m-%d %H:%M} UTC; check this machine's clock"
    return None


def is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def fingerprint(certificate: x509.Certificate) -> str:
    """Short enough to compare by telephone."""
    return certificate.fingerprint(SHA256())[:16].hex(" ", 2)
