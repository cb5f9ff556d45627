"""The way to the coordinator, and the search for the place where it is blocked."""

import os
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field

import grpc
from cryptography import x509

from veil_core.envelopes import COORDINATOR
from veil_core.errors import InputError, Refused, VeilError
from veil_core.tls.certificates import date_problem, identity_of, is_issued_by
from veil_core.tls.kit import Kit
from veil_core.tls.pem import private_pem, public_pem
from veil_core.transport import Address, keepalive_options, listed, parse_address, printable
from veil_party.network.proxy import choose_proxy, proxy_address, tunnel

PROBE_SECONDS = 10.0
BYPASS, NO_HOST = "no_grpc_proxy", "none.invalid"


class Blocked(VeilError):
    """The coordinator cannot be reached now, which may change without this site doing anything."""


@dataclass(frozen=True)
class Route:
    address: Address
    kit: Kit
    proxy: str | None = field(default=None, repr=False)

    @classmethod
    def to(cls, coordinator: str | None, kit: Kit, proxy: str | None = None) -> "Route":
        if coordinator is None:
            raise InputError('the site file names no coordinator; add `coordinator = "host:port"`')
        try:
            address = parse_address(coordinator)
        except ValueError as error:
            raise InputError(str(error)) from None
        return cls(address, kit, choose_proxy(proxy, address.host))

    def channel(self) -> grpc.Channel:
        """With a list of withdrawn certificates, this may raise as `probe` does."""
        trusted = self.kit.authority
        if self.kit.withdrawn:  # gRPC reads no such list, so it may trust one vetted certificate
            with self._connect() as connection:
                trusted = self._certificate_shown(connection)
            self._check(trusted)
        if self.proxy and os.environ.get(BYPASS) != NO_HOST:
            os.environ[BYPASS] = NO_HOST  # or gRPC lets `no_proxy` overrule the site file
        credentials = grpc.ssl_channel_credentials(
            root_certificates=public_pem(trusted),
            private_key=private_pem(self.kit.key),
            certificate_chain=public_pem(self.kit.certificate),
        )
        options = [
            *keepalive_options(),
            ("grpc.http_proxy", self.proxy) if self.proxy else ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),  # a new channel really dials anew
            ("grpc.enable_retries", 0),  # they would buffer each upload; the link retries itself
        ]
        return grpc.secure_channel(f"dns:///{self.address}", credentials, options)

    def probe(self) -> Iterator[str]:
        """Yield each stage that works. The first that does not raises Blocked or Refused."""
        if problem := date_problem(self.kit.certificate):  # it may have expired during a long wait
            raise InputError(f"this site's certificate {problem}")
        first = proxy_address(self.proxy) if self.proxy else self.address
        try:
            socket.getaddrinfo(first.host, first.port)
        except OSError as error:
            raise Blocked(f"name lookup: cannot find `{first.host}`: {error.strerror}") from None
        yield f"name lookup: found `{first.host}`"
        with self._connect() as connection:
            yield f"proxy: {first} lets us through" if self.proxy else f"port: {first} is open"
            certificate = self._certificate_shown(connection)
        self._check(certificate)
        until = f"{certificate.not_valid_after_utc:%Y-%m-%d}"
        yield f"coordinator's certificate: valid for `{self.address.host}` until {until}"

    def _connect(self) -> socket.socket:
        try:
            if self.proxy:
                return tunnel(self.proxy, self.address, PROBE_SECONDS)
            return socket.create_connection((self.address.host, self.address.port), PROBE_SECONDS)
        except OSError as error:
            why = printable(error.strerror or str(error))
            if self.proxy:
                proxy = proxy_address(self.proxy)
                raise Blocked(f"proxy: {proxy} does not reach {self.address}: {why}") from None
            raise Blocked(
                f"port: cannot connect to {self.address}: {why}. The coordinator is not running, a "
                "firewall is in the way, or the site file needs a `proxy`"
            ) from None

    def _certificate_shown(self, connection: socket.socket) -> x509.Certificate:
        # Unverified, so that a bad certificate can be described. Nothing is sent on it.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.set_alpn_protocols(["h2"])
        try:
            with context.wrap_socket(connection, server_hostname=self.address.host) as secured:
                return x509.load_der_x509_certificate(secured.getpeercert(True) or b"")
        except (OSError, ValueError):
            raise Blocked(f"port: {self.address} answers, but not with TLS") from None

    def _check(self, certificate: x509.Certificate) -> None:
        shown = identity_of(certificate)
        if not is_issued_by(certificate, self.kit.authority) or shown.name != COORDINATOR:
            issuer = printable(certificate.issuer.rfc4514_string())
            raise Refused(
                f"coordinator's certificate: {self.address} shows one that this consortium did not "
                f"issue to its coordinator (issuer: {issuer}). Check the address; a proxy "
                "that inspects TLS must exempt it"
            )
        if certificate.serial_number in self.kit.withdrawn:
            raise Refused(
                f"coordinator's certificate: {self.address} shows one that has been withdrawn. "
                "The coordinator needs new keys, or someone else is using its old ones"
            )
        if not shown.answers_to(self.address.host):
            raise Refused(
                f"coordinator's certificate: this site dials `{self.address.host}`, but it is "
                f"valid only for {listed(shown.hosts)}. Dial such a name, or have this one added"
            )
        if problem := date_problem(certificate):
            raise Refused(f"coordinator's certificate: it {problem}")
