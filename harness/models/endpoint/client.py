"""The turns of a conversation with tools, as the `llm` proposer has them."""

import base64
import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from harness.models.endpoint.chat import token_counts
from harness.models.endpoint.errors import CallError, GarbledError
from harness.models.endpoint.http_client import HttpClient
from harness.models.endpoint.retries import Hopeless, Tries, fails_check, is_final
from harness.models.endpoint.server import ServerSettings
from harness.video.picture import Picture

_REPLY_BYTES = 16 * 2**20
_DEEPEST = 32  # levels in a message; one that Python can just read it could not always write again


@dataclass(frozen=True)
class Turn:
    message: dict[str, Any]
    cut_off: bool
    tokens: Counter[str]  # as in `Reply.tokens`, for all its tries


class ChatClient(HttpClient):
    def __init__(self, settings: ServerSettings, section: str, needs: str) -> None:
        super().__init__(settings, section, needs, connections=4)

    def check(self, request: Mapping[str, Any]) -> None:
        """Raises CallError, and for a wrong address or key at once."""
        self._complete(request, lambda: False, fails_check)

    def complete(self, request: Mapping[str, Any], is_done: Callable[[], bool]) -> Turn:
        """A reply that stays empty stands. Raises CallError.

        `is_done` says whether the model may have nothing left to say. A second empty reply then stands.
        """
        return self._complete(request, is_done, is_final)

    def _complete(self, request: Mapping[str, Any], is_done: Callable[[], bool], hopeless: Hopeless) -> Turn:
        body, retries = json.dumps(request).encode(), self._settings.retries
        tokens: Counter[str] = Counter()
        # Among a search's thousands of calls, one series of tries is bound to fail, so there are two.
        tries, empties = Tries(retries, hopeless, series=2), 0

        def attempt() -> tuple[dict[str, Any], bool]:
            completion = self.post(body, _REPLY_BYTES)
            tokens.update(token_counts(completion))
            return _first_choice(completion)

        while True:
            message, cut_off = tries.run(attempt, self.rate_limiter.pause)
            has_content = message.get("content") or message.get("tool_calls") or cut_off
            if has_content or empties == retries or (empties and is_done()):
                return Turn(message, cut_off, tokens)
            empties += 1


def _first_choice(completion: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """Its message without the fields that are null, and whether it was cut off."""
    match completion:
        case {"choices": [{"message": dict(message)} as choice, *_]} if _is_shallow(message, _DEEPEST):
            ending = choice.get("finish_reason")
            if ending in ("error", "abort"):
                raise CallError(f"its reply ended with {ending!r}")
            if isinstance(message.get("tool_calls") or [], list):
                return {
                    name: value for name, value in message.items() if value is not None
                }, ending == "length"
    raise GarbledError


def _is_shallow(value: object, levels: int) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels > 0 and all(_is_shallow(part, levels - 1) for part in parts)


def image_part(picture: Picture) -> dict[str, Any]:
    url = "data:image/jpeg;base64," + base64.b64encode(picture.jpeg).decode()
    return {"type": "image_url", "image_url": {"url": url}}
