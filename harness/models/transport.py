"""One HTTP request to an executor's server, and what its faults mean.

The openai client spends 6 ms of CPU time on a call of 16 frames, and urllib3 under 1 ms.
"""

import re
import socket
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError, ReadTimeoutError

from harness.models.site import Site
from harness.settings import ExecutorSettings

_REDIRECTS_ONLY = urllib3.Retry(None, 0, 0, redirect=3, other=0, respect_retry_after_header=False)
# urllib3's own limit on connecting also bounds the upload, so Linux is told to give up after about 7 s.
_GIVE_UP_SOON = [(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 2)] if hasattr(socket, "TCP_SYNCNT") else []
_GISTS = {
    "a content filter": re.compile(r"content.(filter|policy|management)|moderation|safety|flagged", re.I),
    "too large": re.compile(r"HTTP 413|too (large|long|many)|at most \d|(context|model).len", re.I),
}


class CallError(Exception):
    """A call brought no reply."""

    status_code = 0
    retry_after_s: float | None = None  # how long the server asks us to wait
    final = False  # the server understood, and said no
    unavailable = False  # the server is away or says that it is busy, which is never the request's fault
    may_be_load = False  # other calls may have caused it
    timed_out = False

    @property
    def gist(self) -> str:
        """The cause in our own words, since a server's may quote the question."""
        if self.timed_out:
            return "too slow"
        other = f"HTTP {self.status_code}" if self.status_code else "no usable reply"
        return next((gist for gist, words in _GISTS.items() if words.search(str(self))), other)


class NoResponseError(CallError):
    may_be_load = True

    def __init__(self, reason: Exception) -> None:
        self.unavailable = isinstance(reason, ConnectTimeoutError | ProxyError)
        self.timed_out = isinstance(reason, ReadTimeoutError) or "timed out" in str(reason)
        late = self.timed_out and not self.unavailable
        super().__init__("no reply came in time" if late else str(reason.__cause__ or reason))


class StatusError(CallError):
    def __init__(self, status: int, text: str, headers: Mapping[str, str]) -> None:
        super().__init__(f"HTTP {status}: {text}")
        self.status_code = status
        self.final = (status < 500 and status not in (408, 409, 429)) or status == 501
        # OpenAI answers 429 to a request that is larger than a whole minute's allowance.
        self.unavailable = status in (429, 503) and "too large" not in text.lower()
        self.may_be_load = status in (408, 429, 502, 503, 504)
        self.timed_out = status in (408, 504)
        for name, unit_s in (("Retry-After", 1), ("Retry-After-Ms", 0.001)):
            if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
                self.retry_after_s = float(value) * unit_s


class Transport(Site):
    """Keeps connections to one server open, through the environment's proxy if it names one."""

    _CONNECTION_ERROR = NoResponseError

    def __init__(self, settings: ExecutorSettings) -> None:
        super().__init__(settings, "executor", "images")
        self._url = urllib3.util.parse_url(settings.base_url.rstrip("/") + "/chat/completions")
        # The key's bytes go as they are, but a line break would end the header.
        key = "".join(self.api_key.splitlines()).encode().decode("latin-1") or "none"
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._pool = self._open(settings)

    def post(self, body: bytes) -> bytes:
        """One try. Raises CallError."""
        try:
            response = self._pool.urlopen(
                "POST", self._url.url, body=body, headers=self._headers, retries=_REDIRECTS_ONLY
            )
        except HTTPError as error:
            raise NoResponseError(getattr(error, "reason", None) or error) from None
        if response.status != 200:
            raise StatusError(response.status, response.data.decode(errors="replace"), response.headers)
        return response.data

    def close(self) -> None:
        self._pool.clear()

    def _open(self, settings: ExecutorSettings) -> urllib3.PoolManager:
        options: dict[str, Any] = {
            "maxsize": settings.concurrency,
            "timeout": settings.timeout_s,
            "socket_options": [*HTTPConnection.default_socket_options, *_GIVE_UP_SOON],
        }
        proxy = getproxies().get(str(self._url.scheme)) or getproxies().get("all")
        if not proxy or proxy_bypass(str(self._url.netloc)):
            return urllib3.PoolManager(**options)
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
        return urllib3.ProxyManager(url.url, proxy_headers=login, **options)
