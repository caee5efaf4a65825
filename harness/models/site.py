"""An OpenAI-compatible server's key, and what to tell the user when it fails."""

import os
from typing import Protocol
from urllib.parse import urlsplit

_USUAL_KEY_HOSTS = ("api.openai.com", "localhost", "127.0.0.1", "::1")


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


class Site:
    """`section` is the part of the config that describes it, and `needs` what its model must take."""

    _CONNECTION_ERROR: type[Exception]  # what a subclass's calls raise when no response comes

    def __init__(self, settings: ServerSettings, section: str, needs: str) -> None:
        self._settings = settings
        self._section = section
        self._needs = needs
        # The executor and the proposer often have different owners, and neither may get the other's key.
        trusted = urlsplit(settings.base_url).hostname in _USUAL_KEY_HOSTS
        self._key_variable = settings.api_key_env or ("OPENAI_API_KEY" if trusted else "")
        self.api_key = os.environ.get(self._key_variable, "").strip()

    def cause(self, error: Exception) -> str:
        """What went wrong, without the key."""
        cause = str(error.__cause__ or error) if isinstance(error, self._CONNECTION_ERROR) else str(error)
        if self.api_key:
            cause = cause.replace(self.api_key, "[key]")
        return cause[:300].rstrip(".")

    def explain(self, error: Exception) -> str:
        """The place and the cause."""
        return f"{self._settings.base_url} failed to run {self._settings.model}: {self.cause(error)}."

    def diagnose(self, error: Exception) -> str:
        """The place, the cause and the fix."""
        if isinstance(error, self._CONNECTION_ERROR):
            fix = f"Start the server, or set {self._section}.base_url to where it listens."
        elif getattr(error, "status_code", 0) in (401, 403):
            variable = self._key_variable or f"that you name in {self._section}.api_key_env"
            fix = f"Put a valid key in the environment variable {variable}."
        elif getattr(error, "status_code", 0) == 404:
            fix = (
                f"Check that the URL ends in /v1, and that {self._section}.model is one of the names "
                "that the server lists at /v1/models."
            )
        else:
            fix = (
                "Check the server's log, that the URL ends in /v1, "
                f"and that {self._section}.model takes {self._needs} there."
            )
        return f"{self.explain(error)} {fix}"
