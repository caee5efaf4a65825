"""Servers on loopback that fail in every way that real ones do."""

import json
import socket
import struct
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler

from tests.support.scripted import ChatServer


class FaultyServer(ChatServer):
    """`fault(body)` may return a status; a status, its text and perhaps headers; "reset", "hang", a key of
    `_BODIES`, or the pieces of a raw response as an iterator."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _FaultyHandler
        self.keys = set()

    def handle_error(self, *_):
        """A client that has timed out is gone."""


class Clock:
    now = 0.0


def shorten_pauses(monkeypatch):
    monkeypatch.setattr("harness.models.endpoint.rate_limiter.FIRST_PAUSE_S", 0.001)


def skip_waits(monkeypatch):
    """Pauses between calls take no time, and move the returned clock on. Call it before a client is made."""
    clock = Clock()

    class Hurried(threading.Condition):
        def wait(self, timeout=None):
            if timeout is None:
                return super().wait()
            clock.now += max(timeout, 1e-6)
            return False

    monkeypatch.setattr("harness.models.endpoint.rate_limiter.monotonic", lambda: clock.now)
    monkeypatch.setattr("harness.models.endpoint.rate_limiter.Condition", Hurried)
    return clock


def _completion(content, ending):
    return json.dumps({"choices": [{"message": {"content": content}, "finish_reason": ending}]})


_BODIES = {
    "empty": _completion("", "stop"),
    "filtered": _completion(None, "content_filter"),
    "no body": "",
    "garbage": "<html>",
}


class _FaultyHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.add(self.headers["Authorization"])
        match self.server.fault(body):
            case "hang":
                self.rfile.read()  # until the client gives up
            case "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()
            case int(status):
                self._reply(status, "<html>")
            case (status, text):
                self._reply(status, text)
            case (status, text, headers):
                self._reply(status, text, headers)
            case Iterator() as pieces:
                self.wfile.writelines(pieces)
            case str(name):
                self._reply(200, _BODIES[name])
            case None:
                self._reply(200, json.dumps(self.server.complete(body)))

    def _reply(self, status, text, headers=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        usual = {"Retry-After": "0.02"} if status == 429 else {}
        for name, value in (usual if headers is None else headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
