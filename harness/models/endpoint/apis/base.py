"""What the APIs share. Outside them, and in the journal, messages have the form of chat completions."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]

NATIVE = "native"  # in a reply: its parts as they came, under the name of the API that wants them back
STABLE_CHARS = "stable_chars"  # in a user's message: how much of its start other conversations share

CACHE_WRITE_PRICE = 1.25  # of the price of input, at Anthropic and OpenAI

_USUAL_LIMIT, _LOWEST_LIMIT = 32_000, 4_000  # tokens in a reply
_MOST_TOKENS = 20_000_000  # more than any model takes in one call
_LIMIT_NAME = re.compile(r"max_(completion_|output_)?tokens")
_TOO_HIGH = re.compile(r"too large|maximum|at most|valid range|exceed|less than", re.I)


@dataclass(frozen=True)
class Turn:
    message: Message
    cut_off: bool


@dataclass(frozen=True)
class TurnTokens:
    """What one call is billed for. The cached tokens are among those read."""

    read: int
    written: int
    cached: int = 0

    @classmethod
    def billed(cls, read: int, written: int, cached: int, stored: int) -> "TurnTokens":
        """Those `stored` in the cache are among those read. They cost more, so they count for more."""
        return cls(read + math.ceil(stored * (CACHE_WRITE_PRICE - 1)), written, min(cached, read))


class Api(ABC):
    """Remembers what its server has refused."""

    name: str
    path: str  # after the base URL
    needs_limit = False

    def __init__(self) -> None:
        self._usual_limit = _USUAL_LIMIT

    @abstractmethod
    def write(self, request: Mapping[str, Any], limit: int | None) -> Mapping[str, Any]:
        """The body for `model`, `messages`, `tools` and `reasoning_effort`, with a limit on its reply."""

    @abstractmethod
    def read(self, reply: dict[str, Any]) -> Turn:
        """Raises CallError."""

    @abstractmethod
    def tokens(self, usage: object) -> TurnTokens:
        """A count that is missing or cannot be true is 0."""

    @abstractmethod
    def adapt(self, refusal: str) -> bool:
        """Whether the refusal names something that later requests will do without."""

    def headers(self, usual: dict[str, str]) -> dict[str, str]:
        return usual

    def limit(self, wanted: int | None, allowed: int | None) -> int | None:
        """The limit to send. Servers refuse one that is above their model's own."""
        if allowed is None:
            return wanted or (self._usual_limit if self.needs_limit else None)
        return min(wanted or self._usual_limit, allowed)

    def lower_limit(self, refusal: str) -> bool:
        """Whether it is the usual limit that was too high, and there is a lower one to try."""
        if not is_about_length(refusal) or self._usual_limit <= _LOWEST_LIMIT:
            return False
        self._usual_limit //= 2
        return True

    def native_parts(self, message: Message) -> list[dict[str, Any]] | None:
        parts: list[dict[str, Any]] | None = message.get(NATIVE, {}).get(self.name)
        return parts

    def turn(self, parts: list[Any], texts: list[Any], calls: list[tuple[Any, ...]], cut_off: bool) -> Turn:
        """Each call is an id, a name and arguments."""
        tool_calls = [
            {"id": key, "function": {"name": name, "arguments": given}} for key, name, given in calls
        ]
        content = "".join(text for text in texts if isinstance(text, str))
        return Turn({"content": content, "tool_calls": tool_calls, NATIVE: {self.name: parts}}, cut_off)


def is_about_length(refusal: str) -> bool:
    return bool(_LIMIT_NAME.search(refusal) and _TOO_HIGH.search(refusal))


def count_at(usage: object, *path: str) -> int:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) is int and 0 <= usage <= _MOST_TOKENS else 0


def objects_in(parts: object) -> list[dict[str, Any]]:
    return [part for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []


def without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
