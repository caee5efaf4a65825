"""What an agent prints: kept within bounds, cleared of secrets, and read for its use of tokens."""

import json
from collections.abc import Mapping
from contextlib import suppress

_KEPT_BYTES = 2**20
_SHORTEST_SECRET = 4  # a switch such as `1` is no secret, and hiding it would garble the text
# Anthropic counts cached input apart; OpenAI's `cached_input_tokens` are within `input_tokens`.
_INPUT_KEYS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "prompt_tokens")
_OUTPUT_KEYS = ("output_tokens", "completion_tokens")


class Output:
    """The end of a stream, where agents put their result and their errors."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._names = {
            spelling.encode(errors="surrogateescape"): f"${name}".encode()
            for name, value in sorted(secrets.items(), key=lambda item: -len(item[1]))
            for spelling in (value, json.dumps(value)[1:-1])
            if len(value) >= _SHORTEST_SECRET
        }
        self._tail = bytearray()
        self._is_cut = False

    def add(self, chunk: bytes) -> None:
        self._tail += chunk
        self._is_cut |= len(self._tail) > _KEPT_BYTES
        del self._tail[:-_KEPT_BYTES]

    def text(self) -> str:
        tail = bytes(self._tail)
        for secret, name in self._names.items():
            tail = tail.replace(secret, name)
        if self._is_cut:  # the cut may have gone through a secret
            tail = b"[earlier output left out]\n" + tail[max(map(len, self._names), default=0) :]
        return tail.decode(errors="replace")

    def tokens(self) -> tuple[int, int] | None:
        """Input and output tokens, from the last JSON object that has a `usage`."""
        for line in (self._tail, *reversed(self._tail.splitlines())):
            with suppress(ValueError, RecursionError):
                match json.loads(line) if b'"usage"' in line else None:
                    case {"usage": dict(usage)}:
                        counts = {key: n for key, n in usage.items() if isinstance(n, int) and n > 0}
                        return (
                            sum(counts.get(key, 0) for key in _INPUT_KEYS),
                            sum(counts.get(key, 0) for key in _OUTPUT_KEYS),
                        )
        return None
