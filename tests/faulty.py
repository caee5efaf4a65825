"""Servers on loopback that fail in every way that real ones do."""

import json
import socket
import struct
from http.server import BaseHTTPRequestHandler

from tests.support import ChatServer


class FaultyServer(ChatServer):
    """`fault(body)` may return a status, a status and its text, "reset", "hang" or a key of `_BODIES`."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _FaultyHandler
        self.keys = set()

    def handle_error(self, *_):
        """A client that has timed out is gone."""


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
            case str(name):
                self._reply(200, _BODIES[name])
            case None:
                self._reply(200, json.dumps(self.server.complete(body)))

    def _reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if status == 429:
            self.send_header("Retry-After", "0.02")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
