"""A client for an OpenAI-compatible server, and what to tell the user when it fails."""

import base64
import os
from typing import Any, Protocol
from urllib.parse import urlsplit

import openai
from openai.types.chat import ChatCompletion
from openai.types.chat.chat_completion import Choice

from harness.video.picture import Picture

FAULTS = (openai.OpenAIError, ValueError)  # ValueError: a body that is no chat completion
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


class Server:
    """`section` is the part of the config that describes it, and `needs` what its model must take."""

    def __init__(self, settings: ServerSettings, section: str, needs: str) -> None:
        self._settings = settings
        self._section = section
        self._needs = needs
        # The executor and the proposer often have different owners, and neither may get the other's key.
        trusted = urlsplit(settings.base_url).hostname in _USUAL_KEY_HOSTS
        self._key_variable = settings.api_key_env or ("OPENAI_API_KEY" if trusted else "")
        self.api_key = os.environ.get(self._key_variable, "").strip()
        self.client = openai.OpenAI(
            base_url=settings.base_url,
            api_key=self.api_key or "none",
            timeout=openai.Timeout(settings.timeout_s, connect=10),
            max_retries=settings.retries,
        )

    @property
    def impatient_client(self) -> openai.OpenAI:
        """For a first check, where a wrong address should show at once."""
        return self.client.with_options(max_retries=min(self._settings.retries, 2))

    def cause(self, error: Exception) -> str:
        """What went wrong, without the key."""
        cause = str(error.__cause__ or error) if isinstance(error, openai.APIConnectionError) else str(error)
        if self.api_key:
            cause = cause.replace(self.api_key, "[key]")
        return cause[:300].rstrip(".")

    def explain(self, error: Exception) -> str:
        """The place and the cause."""
        return f"{self._settings.base_url} failed to run {self._settings.model}: {self.cause(error)}."

    def diagnose(self, error: Exception) -> str:
        """The place, the cause and the fix."""
        if isinstance(error, openai.APIConnectionError):
            fix = f"Start the server, or set {self._section}.base_url to where it listens."
        elif isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            variable = self._key_variable or f"that you name in {self._section}.api_key_env"
            fix = f"Put a valid key in the environment variable {variable}."
        else:
            fix = (
                "Check the server's log, that the URL ends in /v1, "
                f"and that {self._section}.model takes {self._needs} there."
            )
        return f"{self.explain(error)} {fix}"


def first_choice(completion: ChatCompletion) -> Choice:
    if not getattr(completion, "choices", None) or not getattr(completion.choices[0], "message", None):
        raise ValueError("its reply is no chat completion")
    return completion.choices[0]


def image_part(picture: Picture) -> dict[str, Any]:
    url = "data:image/jpeg;base64," + base64.b64encode(picture.jpeg).decode()
    return {"type": "image_url", "image_url": {"url": url}}
