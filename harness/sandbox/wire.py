"""What the host and the child agree on: one JSON value a line, and the modules that a harness may use."""

import json
import socket
from collections.abc import Callable
from typing import IO, Any

from harness.primitives.records import View

MAX_MESSAGE_BYTES = 2**20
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

    def __init__(self, lines: IO[bytes], write: Callable[[bytes], object]) -> None:
        self._lines = lines
        self._write = write

    @classmethod
    def of(cls, connection: socket.socket) -> "Channel":
        return cls(connection.makefile("rb"), connection.sendall)

    def send(self, message: object) -> None:
        self._write(encode(message) + b"\n")

    def receive(self) -> Any:
        """The next message. Raises EOFError if the other end is gone, ValueError if it is no message."""
        line = self._lines.readline(MAX_MESSAGE_BYTES)
        if not line:
            raise EOFError
        return json.loads(line)

    def close(self) -> None:
        self._lines.close()


def encode(message: object) -> bytes:
    """JSON, in which any iterable is a list, and what is no Unicode character is a question mark."""
    return _ENCODER.encode(message).encode(errors="replace")


def _plain(value: Any) -> object:
    return {"number": value.number} if isinstance(value, View) else list(value)


_ENCODER = json.JSONEncoder(default=_plain, ensure_ascii=False)
