"""What the host and the child agree on: one JSON value a line, and the modules that a harness may use."""

import json
import socket
from collections.abc import Callable
from typing import Any

from harness.primitives.records import View

MAX_MESSAGE_BYTES = 2**20
_READ_BYTES = 2**15
ALLOWED_MODULES = (
    "__future__",
    "bisect",
    "collections",
    "collections.abc",
    "dataclasses",
    "enum",
    "functools",
    "harness",
    "heapq",
    "itertools",
    "json",
    "math",
    "operator",
    "random",
    "re",
    "statistics",
    "string",
    "textwrap",
    "typing",
)


class Channel:
    """One end of a connection. It carries plain data only, so that neither end runs the other's code."""

    def __init__(self, read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
        self._read = read
        self._write = write
        self._unread = b""

    @classmethod
    def of(cls, connection: socket.socket) -> "Channel":
        return cls(connection.recv, connection.sendall)

    def send(self, message: object) -> None:
        self._write(encode(message) + b"\n")

    def receive(self) -> Any:
        """The next message. Raises EOFError if the other end is gone, ValueError if it is no message."""
        while self._unread.find(b"\n", 0, MAX_MESSAGE_BYTES) < 0:
            if len(self._unread) >= MAX_MESSAGE_BYTES:
                raise ValueError("The message is too long.")
            if not (piece := self._read(_READ_BYTES)):
                raise EOFError
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line.decode())


def encode(message: object) -> bytes:
    """JSON, in which any iterable is a list, and what is no Unicode character is a question mark."""
    return _ENCODER.encode(message).encode(errors="replace")


def _plain(value: Any) -> object:
    return {"number": value.number} if isinstance(value, View) else list(value)


_ENCODER = json.JSONEncoder(default=_plain, ensure_ascii=False)
