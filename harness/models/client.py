"""The openai library's client, for calls that use more of its interface than the executor's do."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import openai
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion
from openai.types.chat.chat_completion import Choice

from harness.models.site import ServerSettings, Site
from harness.video.picture import Picture

FAULTS = (openai.OpenAIError, ValueError)  # ValueError: a body that is no chat completion
_PASSING = (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError)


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

    def check(self, request: Mapping[str, Any]) -> None:
        """Raises one of FAULTS, and for a wrong address or key at once."""
        try:
            _complete(self.client.with_options(max_retries=min(self._settings.retries, 2)), request)
        except _PASSING as error:
            if type(error.__cause__).__name__.startswith("Connect"):  # the HTTP library's error or timeout
                raise
            _complete(self.client, request)

    def complete(self, request: Mapping[str, Any], is_done: Callable[[], bool]) -> ChatCompletion:
        """One that has a choice with a message. Raises one of FAULTS.

        `is_done` says whether the model may have nothing left to say. A second empty reply then stands.
        """
        try:
            return _complete(self.client, request, is_done)
        except _PASSING:  # among a search's thousands of calls, one series of tries is bound to fail
            return _complete(self.client, request, is_done)


def _complete(
    client: openai.OpenAI, request: Mapping[str, Any], is_done: Callable[[], bool] = lambda: False
) -> ChatCompletion:
    """The library retries faults of HTTP, but no empty or garbled reply. One that stays empty stands."""
    usage, retries = CompletionUsage(prompt_tokens=0, completion_tokens=0, total_tokens=0), client.max_retries
    was_empty = False
    while True:
        try:
            completion: ChatCompletion = client.chat.completions.create(**request)
            choice = _first_choice(completion)
        except ValueError:
            if not retries:
                raise
        else:
            if paid := completion.usage:
                usage.prompt_tokens += paid.prompt_tokens or 0
                usage.completion_tokens += paid.completion_tokens or 0
            if (
                choice.message.content
                or choice.message.tool_calls
                or choice.finish_reason == "length"
                or not retries
                or (was_empty and is_done())
            ):
                completion.usage = usage
                return completion
            was_empty = True
        retries -= 1


def _first_choice(completion: ChatCompletion) -> Choice:
    if not getattr(completion, "choices", None) or not getattr(completion.choices[0], "message", None):
        raise ValueError("its reply is no chat completion")
    return completion.choices[0]


def image_part(picture: Picture) -> dict[str, Any]:
    url = "data:image/jpeg;base64," + base64.b64encode(picture.jpeg).decode()
    return {"type": "image_url", "image_url": {"url": url}}
