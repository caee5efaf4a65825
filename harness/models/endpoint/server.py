"""An OpenAI-compatible server's key, and what to tell the user when it fails."""

import os
import re
from typing import Protocol

from urllib3.util import parse_url

from harness.models.endpoint.connections import proxy_for
from harness.models.endpoint.errors import LONGEST_LIMIT_S, CallError, NoResponseError

_ROUTE = "/chat/completions"
_OPENAI_HOST = "api.openai.com"
_LOCAL_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_OPENAI_MARK = "T3BlbkFJ"  # "OpenAI" in base 64, which stands in the middle of every key that it issues
SECRET_CHARS = 8  # a shorter key may be a placeholder such as "x", which ordinary words contain
_SHOWN_CHARS = 300


class ServerSettings(Protocol):
    @property
    def model(self) -> str | None: ...
    @property
    def base_url(self) -> str: ...
    @property
    def api_key_env(self) -> str | None: ...
    @property
    def timeout_s(self) -> float: ...
    @property
    def retries(self) -> int: ...


class Server:
    """`section` is the part of the config that describes it, and `needs` what its model must take."""

    def __init__(self, settings: ServerSettings, section: str, needs: str) -> None:
        self._settings = settings
        self._section = section
        self._needs = needs
        base, mark, query = settings.base_url.partition("?")
        base = base.rstrip("/").removesuffix(_ROUTE)  # Azure's portal shows the address with it
        self._url = parse_url(base + _ROUTE + mark + query)
        self._proxy = proxy_for(self._url)
        # The executor and the proposer often have different owners, and neither may get the other's key.
        # On a shared machine a local port may be anybody's, so it gets no key that OpenAI issued.
        is_issued = _OPENAI_MARK in os.environ.get("OPENAI_API_KEY", "")
        trusted = self._url.host == _OPENAI_HOST or (self._url.host in _LOCAL_HOSTS and not is_issued)
        self._key_variable = settings.api_key_env or ("OPENAI_API_KEY" if trusted else "")
        self.api_key = os.environ.get(self._key_variable, "").strip()

    def quote(self, text: str) -> str:
        """A server's words on one short line, without the key or anything that a terminal would obey."""
        if len(key := self.api_key) >= SECRET_CHARS:
            text = text.replace(key, "[key]")
        # A key that the server has shortened or escaped shows as pieces.
        text = re.sub(
            r"[\w-]+",
            lambda word: (
                "[key]" if word[0] in key and len(word[0]) >= min(len(key), SECRET_CHARS) else word[0]
            ),
            text[: 10 * _SHOWN_CHARS],
        )
        if 0 < len(key) < SECRET_CHARS:
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
        return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:_SHOWN_CHARS]

    def cause(self, error: CallError) -> str:
        """What went wrong."""
        return self.quote(str(error)).rstrip(".")

    def explain(self, error: CallError) -> str:
        """The place and the cause."""
        way = f", through the proxy {self._proxy.scheme}://{self._proxy.netloc}," if self._proxy else ""
        return f"{self._settings.base_url}{way} failed to run {self._settings.model}: {self.cause(error)}."

    def diagnose(self, error: CallError) -> str:
        """The place, the cause and the fix."""
        return f"{self.explain(error)} {self._fix_for_limit(error) or self._fix(error)}"

    def problem(self, error: CallError) -> str:
        """As `diagnose`, after the setting that is at fault."""
        setting = self._section if self._fix_for_limit(error) else f"{self._section}.base_url"
        return f"{setting}: {self.diagnose(error)}"

    def _fix_for_limit(self, error: CallError) -> str | None:
        minutes = LONGEST_LIMIT_S // 60
        if error.waited_out:
            return (
                f"It has been rate limited or overloaded for {minutes} minutes, and took no call. "
                "Try again later, or ask for a higher limit."
            )
        if error.spent and (error.retry_after_s or 0) > LONGEST_LIMIT_S:
            return (
                f"Its quota is spent: it asks for a wait of more than {minutes} minutes. "
                "Try again when the quota renews, or ask for a higher one."
            )
        if error.names_a_quota:
            return "The account's quota or credit is spent. Add to it, or try again when it renews."
        return None

    def _fix(self, error: CallError) -> str:
        section, status, unanswered = self._section, error.status_code, isinstance(error, NoResponseError)
        if unanswered and error.no_access:
            return "If a private authority signed its certificate, name its PEM file in SSL_CERT_FILE."
        if self._proxy and (unanswered or status in (407, 502, 503, 504)):
            return (
                "Check that the proxy runs, takes your login and can reach the server. "
                f"To go without it, add {self._url.host} to the environment variable no_proxy."
            )
        if unanswered and error.timed_out and not error.unavailable:
            return f"Check the server's log, or raise {section}.timeout_s."
        if unanswered:
            return f"Start the server, or set {section}.base_url to where it listens."
        if status in range(300, 400):
            return f"No redirect is followed. If you trust that address, set {section}.base_url to it."
        if status in (401, 403):
            variable = self._key_variable or f"that you name in {section}.api_key_env"
            return f"Put a valid key in the environment variable {variable}."
        if status == 404:
            return (
                f"Check that the URL ends in /v1, and that {section}.model is one of the names "
                "that the server lists at /v1/models."
            )
        if status in (429, 502, 503, 504):
            return "Check the server's log and its limits, or try again later."
        return (
            "Check the server's log, that the URL ends in /v1, "
            f"and that {section}.model takes {self._needs} there."
        )
