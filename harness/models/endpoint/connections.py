"""The connections to one server: the environment's proxy and certificates, and a deadline for each reply."""

import http.client
import io
import ipaddress
import os
import socket
import ssl
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import truststore
import urllib3
from urllib3.connection import HTTPConnection
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import Url, parse_url

from harness.errors import InputError

# urllib3's own limit on connecting also bounds the upload, so Linux is told to give up after about 7 s.
_GIVE_UP_SOON = [(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 2)] if hasattr(socket, "TCP_SYNCNT") else []
# The proxy looks up the server's name, as it does for the Hugging Face hub's client.
_PROXY_SCHEMES = {"http": "http", "https": "https"} | dict.fromkeys(("socks", "socks5", "socks5h"), "socks5h")


def proxy_for(url: Url) -> Url | None:
    """The proxy that the environment names for a server, unless that is on this machine."""
    kind = next((kind for kind in (str(url.scheme), "all") if kind in getproxies()), None)
    if not kind or _is_this_machine(str(url.host)) or proxy_bypass(str(url.netloc)):
        return None
    address = getproxies()[kind]
    try:
        proxy = parse_url(address if "://" in address else f"http://{address}")
    except ValueError:
        proxy = Url()
    if not proxy.host or proxy.scheme not in _PROXY_SCHEMES:
        raise InputError(
            f"The environment variable {kind}_proxy (or {kind.upper()}_PROXY) names no usable proxy. "
            f"Write it as http://host:port or socks5://host:port, or add {url.host} to no_proxy."
        )
    return proxy


def open_connections(url: Url, proxy: Url | None, count: int, timeout_s: float) -> urllib3.PoolManager:
    options: dict[str, Any] = {
        "maxsize": count,
        "timeout": timeout_s,
        "socket_options": [*HTTPConnection.default_socket_options, *_GIVE_UP_SOON],
    }
    if url.scheme == "https":
        options["ssl_context"] = _trust()
    if not proxy:
        manager = urllib3.PoolManager(**options)
    elif (scheme := _PROXY_SCHEMES[str(proxy.scheme)]) == "socks5h":
        user, _, password = (unquote(part) or None for part in (proxy.auth or "").partition(":"))
        manager = SOCKSProxyManager(f"{scheme}://{proxy.netloc}", user, password, **options)
    else:
        login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
        trust = _trust() if scheme == "https" else None
        address = f"{scheme}://{proxy.netloc}"
        manager = urllib3.ProxyManager(address, proxy_headers=login, proxy_ssl_context=trust, **options)
    pool = manager.connection_from_url(url.url)
    pool.ConnectionCls = type("Connection", (pool.ConnectionCls,), {"response_class": _TimedResponse})
    return manager


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _trust() -> ssl.SSLContext:
    """The system's certificate authorities, and those that the environment adds."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        if path := os.environ.get(variable):
            try:
                context.load_verify_locations(*((None, path) if Path(path).is_dir() else (path,)))
            except OSError as error:
                raise InputError(
                    f"The environment variable {variable} names {path}, which cannot be read as certificates "
                    f"({error.strerror}). Set it to a PEM file, or unset it."
                ) from None
    return context


class _TimedResponse(http.client.HTTPResponse):
    """A socket's timeout starts anew with each byte. Here it holds for all headers and the body."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_TimedReader(self.fp.detach(), sock))


class _TimedReader(io.RawIOBase):
    def __init__(self, raw: io.RawIOBase, sock: socket.socket) -> None:
        self._raw = raw
        self._socket = sock
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left_s := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left_s)
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()
