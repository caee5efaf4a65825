"""The messages of a tool loop, within a bound."""

import json
from collections.abc import Sequence

from harness.models.endpoint.apis.base import NATIVE, STABLE_CHARS, Message
from harness.models.endpoint.client import image_part
from harness.video.picture import Picture

_PICTURE_CHARS = 2_000  # text that takes about as many tokens
_SYSTEM = (
    "You are a careful research engineer who works on files through tools. Turns are costly, so make many "
    "calls in each: they run in order. Only files count: code in a reply is ignored. A reply without a tool "
    "call ends your work."
)
_TASK = "\n# This "  # the heading from which on the shipped briefs of one search differ
_DROPPED = "\n\nYour earliest turns are no longer shown. The files that you wrote in them are still there."


class Conversation:
    """The brief and the latest turns. A turn is a reply with all that answers it, and is dropped whole."""

    def __init__(self, brief: str, max_chars: int) -> None:
        self._brief = brief
        self._max_chars = max_chars
        self._turns: list[list[Message]] = []
        self._has_dropped = False
        self.transcript = _plain(self.messages)  # everything, with no pixels

    @property
    def messages(self) -> list[Message]:
        stable = max(0, self._brief.find(_TASK))
        return [
            {"role": "system", "content": _SYSTEM},
            {"role": "user", "content": self._brief + _DROPPED * self._has_dropped, STABLE_CHARS: stable},
            *(message for turn in self._turns for message in turn),
        ]

    @property
    def room(self) -> int:
        """The characters that turns may take."""
        return max(self._max_chars - len(self._brief), self._max_chars // 4)

    def add(self, turn: list[Message], pictures: Sequence[Picture] = ()) -> None:
        self.transcript += _plain(turn)
        if pictures:  # a tool's result can hold only text
            parts = [{"type": "text", "text": "The frames, in order:"}, *map(image_part, pictures)]
            turn = [*turn, {"role": "user", "content": parts}]
        self._turns.append(turn)
        if self._size() > self.room:
            # Dropping much at once leaves a prefix that the server's cache can reuse for many turns.
            self._drop_to(self.room // 2, keep=1)

    def shrink(self) -> bool:
        """After a refusal, give up the pictures or else half the turns. False if nothing is left to give."""
        if shown := [message for message in self.messages if n_pictures(message)]:
            for message in shown:
                message["content"] = "The server refused these frames. Go on without them."
            self._forget_thinking()
            return True
        if not self._turns:
            return False
        self._max_chars = len(self._brief) + self._size()
        self._drop_to(self._size() // 2, keep=0)
        return True

    def _drop_to(self, size: int, keep: int) -> None:
        n_turns = len(self._turns)
        while len(self._turns) > keep and self._size() > size:
            del self._turns[0]
        if len(self._turns) < n_turns:
            self._has_dropped = True
            self._forget_thinking()

    def _forget_thinking(self) -> None:
        """Signed thinking holds only after the very messages that led to it."""
        for turn in self._turns:
            turn[0].pop(NATIVE, None)

    def _size(self) -> int:
        return sum(
            n_pictures(message) * _PICTURE_CHARS
            or len(json.dumps(message.get(NATIVE, message), ensure_ascii=False))
            for turn in self._turns
            for message in turn
        )


def _plain(messages: list[Message]) -> list[Message]:
    return [{name: one[name] for name in one if name not in (NATIVE, STABLE_CHARS)} for one in messages]


def n_pictures(message: Message) -> int:
    content = message.get("content")
    return len(content) - 1 if message["role"] == "user" and isinstance(content, list) else 0
