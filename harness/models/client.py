"""The openai library's client, for calls that use more of its interface than the executor's do."""

import base64
from typing import Any

import openai
from openai.types.chat import ChatCompletion
from openai.types.chat.chat_completion import Choice

from harness.models.site import ServerSettings, Site
from harness.video.picture import Picture

FAULTS = (openai.OpenAIError, ValueError)  # ValueError: a body that is no chat completion


class Server(Site):
    _CONNECTION_ERROR = openai.APIConnectionError

    def __init__(self, settings: ServerSettings, section: str, needs: str) -> None:
        super().__init__(settings, section, needs)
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


def first_choice(completion: ChatCompletion) -> Choice:
    if not getattr(completion, "choices", None) or not getattr(completion.choices[0], "message", None):
        raise ValueError("its reply is no chat completion")
    return completion.choices[0]


def image_part(picture: Picture) -> dict[str, Any]:
    url = "data:image/jpeg;base64," + base64.b64encode(picture.jpeg).decode()
    return {"type": "image_url", "image_url": {"url": url}}
