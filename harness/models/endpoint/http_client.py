"""One HTTP request to the executor's server or the proposer's.

The openai client spends 6 ms of CPU time on a call of 16 frames, and urllib3 under 1 ms.
"""

import json
import logging
import os
from typing import Any

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from harness.models.endpoint.connections import open_connections
from harness.models.endpoint.errors import (
    CallError,
    GarbledError,
    NoResponseError,
    StatusError,
    raise_inner_error,
)
from harness.models.endpoint.rate_limiter import RateLimiter
from harness.models.endpoint.server import Server, ServerSettings

_ERROR_BYTES = 2**16
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

logger = logging.getLogger(__name__)


class HttpClient(Server):
    """Keeps connections to one server open, and keeps to its rate limit."""

    def __init__(self, settings: ServerSettings, section: str, needs: str, connections: int) -> None:
        super().__init__(settings, section, needs)
        self.rate_limiter = RateLimiter(self._tell_of_limit)
        headers = {"Authorization": f"Bearer {self.api_key or 'none'}", "Content-Type": "application/json"}
        # Azure's routes take a key in a header of their own, and only a login's token (a JWT) as the bearer.
        is_azure_route = self._url.query or str(self._url.path).startswith("/openai/")
        if is_azure_route and self.api_key and not self.api_key.startswith("eyJ"):
            headers["api-key"] = self.api_key
        if self._url.host == "api.openai.com":  # they say whose bill it is
            headers |= {name: os.environ[key] for name, key in _OPENAI_HEADERS.items() if os.environ.get(key)}
        # The key's bytes go as they are, but a line break would end the header.
        self._headers = {
            name: os.fsencode("".join(value.splitlines())).decode("latin-1")
            for name, value in headers.items()
        }
        self._pool = open_connections(self._url, self._proxy, connections, settings.timeout_s)

    def post(self, body: bytes, max_bytes: int) -> dict[str, Any]:
        """One try, once the rate limit allows it. `max_bytes` bounds the response. Raises CallError."""
        with self.rate_limiter.turn():
            try:
                response = self._pool.urlopen(
                    "POST",
                    self._url.url,
                    body=body,
                    headers=self._headers,
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                data = _read(response, max_bytes if response.status == 200 else _ERROR_BYTES)
            except HTTPError as error:
                raise NoResponseError(error) from None
            if response.status != 200:
                raise StatusError(response.status, data.decode(errors="replace"), response.headers)
            if len(data) > max_bytes:
                raise CallError(f"its reply is longer than {max_bytes / 2**20:.0f} MiB")
            try:
                completion: dict[str, Any] = json.loads(data)
                raise_inner_error(completion, response.headers)
            except (ValueError, AttributeError, RecursionError):
                raise GarbledError from None
            return completion

    def close(self) -> None:
        self.rate_limiter.close()
        self._pool.clear()

    def _tell_of_limit(self, fault: CallError) -> None:
        logger.warning(
            "The %s's server at %s asks for fewer calls, so they slow down until it takes more (%s).%s",
            self._section,
            self._settings.base_url,
            self.cause(fault),
            f" The next goes in {wait_s:.0f} s." if (wait_s := fault.retry_after_s or 0) >= 1 else "",
        )


def _read(response: BaseHTTPResponse, max_bytes: int) -> bytearray:
    """The body, or a little more than `max_bytes` of it. urllib3 decompresses no more than is read."""
    data = bytearray()
    try:
        while len(data) <= max_bytes and (piece := response.read(2**16)):
            data += piece
    finally:
        response.close()  # a connection that was read to its end is back in the pool by now
        response.release_conn()
    return data
