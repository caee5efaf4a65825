"""The form of request that one server takes, and all that is known of that server."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.models.executor import TOP_TOKENS

LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_LONGEST_REPLY = 128_000  # what a model may write where no limit is sent


@dataclass(frozen=True)
class Dialect:
    """The defaults are what vLLM takes for a model that does not think."""

    extra_body: Mapping[str, Any] = field(default_factory=dict)  # the user's, which has the last word
    limit_name: str = LIMIT_NAMES[0]
    least_tokens: int = 1  # the smallest limit that is sent
    takes_temperature: bool = True
    alternatives: int = TOP_TOKENS  # for each token; with none, no log-probabilities are asked for
    thinking: Mapping[str, Any] = field(default_factory=dict)  # the fields that turn it off or down
    room: int = 0  # tokens to think in, beyond those of the answer

    def fields(self, max_tokens: int) -> dict[str, Any]:
        """Those of a request, beside its model and its messages."""
        fields: dict[str, Any] = {}
        if not any(self.extra_body.get(name) for name in LIMIT_NAMES):
            fields[self.limit_name] = max(max_tokens + self.room, self.least_tokens)
        if self.takes_temperature:
            fields["temperature"] = 0
        if self.alternatives and self.extra_body.get("logprobs", True):
            fields |= {"logprobs": True, "top_logprobs": self.alternatives}
        return _merged(fields | dict(self.thinking), self.extra_body)

    @property
    def reply_room(self) -> int:
        """The most by which a reply may be longer than its request's `max_tokens`."""
        fields = self.fields(1)
        return int(max((fields[name] for name in LIMIT_NAMES if name in fields), default=_LONGEST_REPLY)) - 1

    @property
    def asks_for_probabilities(self) -> bool:
        return bool(self.fields(1).get("logprobs"))

    @property
    def peculiarity(self) -> str:
        """Empty for the default requests, with or without log-probabilities. Else equal for equal ones."""
        fields = self.fields(1)
        is_plain = fields in (Dialect().fields(1), Dialect(alternatives=0).fields(1)) and not self.extra_body
        return "" if is_plain else json.dumps([fields, self.fields(2)], sort_keys=True)


@dataclass(frozen=True)
class PictureCap:
    count: int  # in one call
    is_silent: bool = False  # the server drops those beyond it, and does not refuse the call

    def __str__(self) -> str:
        if self.is_silent:
            return (
                f"The server silently drops pictures beyond {self.count} in one call, so no call shows more "
                "(harness.call_frames). Raise its context length (in Ollama, OLLAMA_CONTEXT_LENGTH)."
            )
        return (
            f"The server takes at most {self.count} pictures in one call, so no call shows more "
            "(harness.call_frames). If it is yours, raise its limit (in vLLM, --limit-mm-per-prompt)."
        )


@dataclass(frozen=True)
class ServerFacts:
    dialect: Dialect
    cap: PictureCap | None = None  # None until one is met

    def named(self) -> dict[str, str]:
        """As they are tracked and exported."""
        dialect = self.dialect
        facts = {
            "length_limit": dialect.limit_name,
            "least_tokens": dialect.least_tokens,
            "temperature": dialect.takes_temperature,
            "top_logprobs": dialect.alternatives,
            "thinking": dialect.thinking or None,
            "thinking_tokens": dialect.room,
            "max_pictures": self.cap and self.cap.count,
            "extra_body": dialect.extra_body or None,
        }
        return {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in facts.items()
            if value is not None
        }


def _merged(base: object, patch: Mapping[str, Any]) -> dict[str, Any]:
    """As in RFC 7386: tables merge, and null removes a field."""
    merged = dict(base) if isinstance(base, Mapping) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), value) if isinstance(value, Mapping) else value
    return merged
