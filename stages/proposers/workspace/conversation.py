"""The messages of a tool loop, within a bound."""

import json
from collections.abc import Sequence
from typing import Any

from harness.models.endpoint.client import image_part
from harness.video.picture import Picture

Message = dict[str, Any]

_PICTURE_CHARS = 2_000  # text that takes about as many tokens
_SYSTEM = (
    "You are a careful research engineer who works on files through tools. You may make several calls in one "
    "turn. Only files count: code in a reply is ignored. When the work is done, reply without a tool call."
)
_DROPPED = "\n\nYour earliest turns are no longer shown. The files that you wrote in them are still there."


class Conversation:
    """The brief and the latest turns. A turn is a reply with all that answers it, and is dropped whole."""

    def __init__(self, brief: str, max_chars: int) -> None:
        self._brief = brief
        self._max_chars = max_chars
        self._turns: list[list[Message]] = []
        self._has_dropped = False
        self.transcript = self.messages  # everything, with no pixels

    @property
    def messages(self) -> list[Message]:
        return [
            {"role": "system", "content": _SYSTEM},
            {"role": "user", "content": self._brief + _DROPPED * self._has_dropped},
            *(message for turn in self._turns for message in turn),
        ]

    @property
    def room(self) -> int:
        """The characters that turns may take."""
        return max(self._max_chars - len(self._brief), self._max_chars // 4)

    def add(self, turn: list[Message], pictures: Sequence[Picture] = ()) -> None:
        self.transcript += turn
        if pictures:  # a tool's result can hold only text
            parts = [{"type": "text", "text": "The frames, in order:"}, *map(image_part, pictures)]
            turn = [*turn, {"role": "user", "content": parts}]
        self._turns.append(turn)
        if self._size() > self.room:
            # Dropping much at once leaves a prefix that the server's cache can reuse for many turns.
            self._drop_to(self.room // 2, keep=1)

    def shrink(self) -> bool:
        """After a refusal, give up the pictures or else half the turns. False if nothing is left to give."""
        if shown := [message for message in self.messages if _pictures(message)]:
            for message in shown:
                message["content"] = "The server refused these frames. Go on without them."
            return True
        if not self._turns:
            return False
        self._max_chars = len(self._brief) + self._size()
        self._drop_to(self._size() // 2, keep=0)
        return True

    def _drop_to(self, size: int, keep: int) -> None:
        while len(self._turns) > keep and self._size() > size:
            del self._turns[0]
            self._has_dropped = True

    def _size(self) -> int:
        return sum(
            _pictures(message) * _PICTURE_CHARS or len(json.dumps(message, ensure_ascii=False))
            for turn in self._turns
            for message in turn
        )


def _pictures(message: Message) -> int:
    content = message.get("content")
    return len(content) - 1 if message["role"] == "user" and isinstance(content, list) else 0
