"""Chat completions, as vLLM, Gemini, DeepSeek and most other servers take them."""

from collections.abc import Mapping
from typing import Any

from harness.models.endpoint.apis.base import (
    NATIVE,
    STABLE_CHARS,
    Api,
    Message,
    Turn,
    TurnTokens,
    count_at,
    is_about_length,
    without_nulls,
)
from harness.models.endpoint.errors import CallError, GarbledError

_REASONING = "reasoning_content"


class ChatCompletions(Api):
    """Unknown fields go back as they came: they hold reasoning, and Gemini's thought signatures."""

    name = "chat"
    path = "/chat/completions"

    def __init__(self) -> None:
        super().__init__()
        # DeepSeek and Ollama ignore the second without a word, while a server that dislikes one says so.
        self._limit_names = ["max_tokens", "max_completion_tokens"]
        self._wants_reasoning = False

    def write(self, request: Mapping[str, Any], limit: int | None) -> Mapping[str, Any]:
        self._wants_reasoning |= any(_REASONING in message for message in request["messages"])
        messages = [self._message(message) for message in request["messages"]]
        return without_nulls({**request, "messages": messages, **dict.fromkeys(self._limit_names, limit)})

    def read(self, reply: dict[str, Any]) -> Turn:
        match reply:
            case {"choices": [{"message": dict(message)} as choice, *_]}:
                ending = choice.get("finish_reason")
                if ending in ("error", "abort", "insufficient_system_resource"):
                    raise CallError(f"its reply ended with {ending!r}")
                if isinstance(message.get("tool_calls") or [], list):
                    return Turn(
                        without_nulls(message | {NATIVE: None, "annotations": None}), ending == "length"
                    )
        raise GarbledError

    def tokens(self, usage: object) -> TurnTokens:
        read, details = count_at(usage, "prompt_tokens"), "prompt_tokens_details"
        # Gemini counts thinking only in the total.
        written = max(count_at(usage, "completion_tokens"), count_at(usage, "total_tokens") - read)
        cached = count_at(usage, details, "cached_tokens") or count_at(usage, "prompt_cache_hit_tokens")
        return TurnTokens.billed(read, written, cached, count_at(usage, details, "cache_write_tokens"))

    def adapt(self, refusal: str) -> bool:
        if _REASONING in refusal and not self._wants_reasoning:
            self._wants_reasoning = True
            return True
        named = [name for name in self._limit_names if name in refusal]
        if named and len(self._limit_names) > 1 and not is_about_length(refusal):
            self._limit_names.remove(named[0])
            return True
        return False

    def _message(self, message: Message) -> Message:
        """DeepSeek wants reasoning on every reply, also on one that came without."""
        blank = {_REASONING: ""} if self._wants_reasoning and message["role"] == "assistant" else {}
        return blank | {name: value for name, value in message.items() if name not in (NATIVE, STABLE_CHARS)}
