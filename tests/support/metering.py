"""Servers that count tokens and keep their own bill, as a paid service does."""

import base64
import json
import threading

from harness.prices import Price
from harness.video.picture import Picture
from tests.support.stops import ExecutorServer, ProposerServer, is_check

PRICE = Price(input=2, cached_input=0.5, output=8)


class _Metering:
    """`dollars` is for every request that was answered, the checks' too. `before` sees each one first."""

    price = PRICE

    def __init__(self):
        self.dollars, self.calls, self._billing = 0.0, 0, threading.Lock()
        self.for_checks = 0.0
        self.before = lambda: None
        super().__init__()

    def complete(self, body):
        completion = super().complete(body)
        read, written, cached = self.count(body, completion["choices"][0]["message"])
        with self._billing:
            self.dollars += self.price.of(read, written, cached)
            self.for_checks += self.price.of(read, written, cached) * is_check(body)
            self.calls += 1
        self.before()
        details = {"cached_tokens": cached}
        usage = {"prompt_tokens": read, "completion_tokens": written, "prompt_tokens_details": details}
        return {**completion, "usage": usage}


class MeteringExecutor(_Metering, ExecutorServer):
    """A picture takes tokens by its size, and a note is as long as it may be."""

    def count(self, body, message):
        read = 12
        for part in body["messages"][-1]["content"]:
            if part["type"] == "text":
                read += len(part["text"]) // 4
            else:
                image = Picture(base64.b64decode(part["image_url"]["url"].partition(",")[2])).image()
                read += 500 + image.width * image.height // 28
        return read, 1 if len(message["content"]) == 1 else _limit(body), 64 * (read % 3 == 0)


class MeteringProposer(_Metering, ProposerServer):
    def count(self, body, message):
        read = len(json.dumps([body["messages"], body.get("tools")])) // 4
        return read, min(len(json.dumps(message)) // 4, _limit(body)), read // 2


def _limit(body):
    return body.get("max_tokens") or body.get("max_completion_tokens") or 10**6
