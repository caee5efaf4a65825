"""A stand-in for a model's server, in a process of its own: each call takes 200 ms, and 64 run at once.

It shares the machine with what is measured, so it does little: it reads a call's text and the size of
its pictures. Its prefix cache holds a call's pictures from the moment that the call has ended.
"""

import asyncio
import json
import math
import re
import subprocess
import sys
import time
import urllib.request
import zlib
from contextlib import contextmanager

CALL_S, SLOTS = 0.2, 64
_PICTURE_TOKENS = 220


@contextmanager
def mock_server():
    """Its URL, and a function that gives the calls served since it was last called."""
    with subprocess.Popen([sys.executable, "-I", __file__], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = f"http://127.0.0.1:{process.stdout.readline().strip()}/v1"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            yield url, lambda: json.load(opener.open(f"{url}/calls"))
        finally:
            process.kill()


class _Connection(asyncio.BufferedProtocol):
    def __init__(self, model):
        self._model, self._buffer, self._filled = model, bytearray(2**21), 0

    def connection_made(self, transport):
        self._transport = transport

    def get_buffer(self, _):
        if self._filled == len(self._buffer):
            self._buffer = self._buffer * 2
        return memoryview(self._buffer)[self._filled :]

    def buffer_updated(self, count):
        self._filled += count
        if (start := self._buffer.find(b"\r\n\r\n", 0, self._filled) + 4) < 4:
            return
        length = re.search(rb"(?i)content-length: (\d+)", self._buffer[:start])
        if not length:
            self._filled, calls, self._model.calls = 0, self._model.calls, []
            self._send(calls)
        elif self._filled == start + int(length[1]):
            delay_s, completion = self._model.serve(*_split(self._buffer, start, self._filled))
            asyncio.get_running_loop().call_later(delay_s, self._send, completion)
            self._filled = 0

    def _send(self, value):
        body = json.dumps(value).encode()
        head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self._transport.write(head.encode() + body)


def _split(buffer, start, end):
    """The request with each picture cut down to its last bytes, and its size."""
    size, kept = end - start, []
    while (mark := buffer.find(b";base64,", start, end)) >= 0:
        kept.append(buffer[start:mark])
        start = buffer.find(b'"', mark, end) - 64
    return json.loads(b"".join([*kept, buffer[start:end]])), size


class _Model:
    def __init__(self):
        self.calls = []
        self._free_at = [0.0] * SLOTS
        self._cached_at = {}

    def serve(self, request, size):
        now = time.monotonic()
        start = max(now, self._free_at.pop(0))
        self._free_at.append(end := start + CALL_S)
        *shown, text = request["messages"][0]["content"]
        tokens, prefix = _PICTURE_TOKENS * sum("image_url" in part for part in shown), json.dumps(shown)
        seen = hash(prefix) in self._cached_at
        cached = tokens * (self._cached_at.setdefault(hash(prefix), end) <= start)
        self.calls.append({"start": start, "bytes": size, "repeated": tokens * seen, "cached": cached})
        usage = {
            "prompt_tokens": tokens + len(text["text"]) // 4,
            "completion_tokens": 2,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        return end - now, {"choices": [_choice(zlib.crc32((prefix + text["text"]).encode()))], "usage": usage}


def _choice(number):
    """A letter and the end of the text, each with 20 alternatives as vLLM lists them."""
    letter = "ABCD"[number % 4]
    top = [
        {"token": other, "logprob": math.log(0.7 if other == letter else 0.015), "bytes": [ord(other)]}
        for other in "ABCDEFGHIJKLMNOPQRST"
    ]
    tokens = [{"token": token, "logprob": -0.4, "top_logprobs": top} for token in (letter, "<|im_end|>")]
    return {"message": {"content": letter}, "finish_reason": "stop", "logprobs": {"content": tokens}}


async def _serve():
    model = _Model()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(model), "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
