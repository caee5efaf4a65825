"""A scripted server that counts tokens and dollars as a paid one does, and captions without a download."""

import base64
import threading
import time
from dataclasses import replace
from unittest.mock import patch
from zlib import crc32

from harness.models.retrievers.caption import CaptionRetriever
from harness.prices import Price
from harness.settings import RetrieverSettings
from harness.video.picture import Picture
from tests.support.scripted import ChatServer, ScriptedModels

PRICE = Price(input=0.4, cached_input=0.1, output=1.6)


class MeteredServer(ChatServer):
    """A picture takes a token for each 32 by 32 pixels. The prefix cache holds the last 64 sets of them."""

    def __init__(self, call_s=0):
        self._call_s, self._lock = call_s, threading.Lock()
        self.reset()
        super().__init__()

    def reset(self):
        self.calls = self.tokens = self.dollars = 0
        self._prefixes = []

    def complete(self, body):
        self.bodies.clear()
        ends = time.monotonic() + self._call_s
        *shown, prompt = body["messages"][0]["content"]
        completion, prefix = super().complete(body), crc32(str(shown).encode())
        pictures = sum(map(_tokens, shown))
        read = 10 + pictures + _tokens(prompt)
        written = 1 + len(completion["choices"][0]["message"]["content"]) // 3
        with self._lock:
            cached = pictures * (prefix in self._prefixes)
            self._prefixes = [*self._prefixes[-63:], prefix]
            self.calls += 1
            self.tokens += read + written
            self.dollars += PRICE.of(read, written, cached)
        time.sleep(max(ends - time.monotonic(), 0))
        details = {"prompt_tokens_details": {"cached_tokens": cached}}
        return completion | {"usage": {"prompt_tokens": read, "completion_tokens": written, **details}}


def _tokens(part):
    if part["type"] == "text":
        return len(part["text"]) // 3
    width, height = Picture(base64.b64decode(part["image_url"]["url"].partition(",")[2])).image().size
    return 2 + max(4, width * height // 32**2)


class ScriptedCaptions(CaptionRetriever):
    """The executor writes the captions, and they are ranked by the colours that they name."""

    identity = weights_identity = "scripted captions"
    embed_texts = ScriptedModels.embed_texts

    def check(self):
        pass


def scripted_captions():
    """A context manager, within which `retriever.backend: caption` needs no text encoder."""
    backends = RetrieverSettings.role.backends
    return patch.dict(backends, caption=replace(backends["caption"], path=f"{__name__}:ScriptedCaptions"))
