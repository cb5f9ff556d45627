"""Which HTTP proxy, if any, stands between a site and the coordinator."""

import base64
import http.client
import socket
import urllib.request
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from veil_core.errors import InputError
from veil_core.transport import Address

DIRECT = "none"


def check_proxy(url: str) -> str:
    """The message leaves the URL out, since it may hold a password."""
    with suppress(ValueError):  # whose text may quote the password
        parts = urlsplit(url)
        if url == DIRECT or (parts.scheme == "http" and parts.hostname and parts.port):
            return url
    raise ValueError(
        f'give a proxy as "http://host:port", or "{DIRECT}". In a password, write / as %2F, '
        "? as %3F and # as %23"
    )


def choose_proxy(setting: str | None, host: str) -> str | None:
    """The site file's proxy, or else the one that other programs here use for HTTPS."""
    if setting is not None:
        return None if setting == DIRECT else setting
    url = urllib.request.getproxies().get("https")
    if url is None or _is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    try:
        return check_proxy(url if "://" in url else f"http://{url}")
    except ValueError as error:
        raise InputError(f"https_proxy cannot be used; in the site file, {error}") from None


def proxy_address(url: str) -> Address:
    parts = urlsplit(url)
    return Address(parts.hostname or "", parts.port or 0)


def tunnel(url: str, target: Address, seconds: float) -> socket.socket:
    """A connection to `target` through the proxy. Raises OSError."""
    parts, proxy = urlsplit(url), proxy_address(url)
    headers = {}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    connection = http.client.HTTPConnection(proxy.host, proxy.port, seconds)
    connection.set_tunnel(target.host, target.port, headers)
    try:
        connection.connect()
    except http.client.HTTPException:
        raise OSError("it does not answer like an HTTP proxy") from None
    opened: socket.socket = connection.sock
    return opened


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
