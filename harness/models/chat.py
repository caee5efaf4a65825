"""One request to a chat server, and what its faults mean.

The client's typed call takes 6 ms of CPU time for 16 frames, so bodies are written and read here.
"""

import base64
import json
import threading
from typing import Any

import openai
from cachetools import LRUCache, cached

from harness.models.executor import TOP_TOKENS, Reply, Request, letter_of, letter_probabilities
from harness.video.picture import Picture

_HOLE = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,"}}
_BEFORE_PICTURE = b'"url": "data:image/jpeg;base64,'  # no text can hold it, since its quotes are escaped


class EmptyReplyError(ValueError):
    """The model said nothing: a fault of the server if it passes, and the model's reply if it lasts."""


def write_body(request: Request, model: str, logprobs: bool) -> bytes:
    """Each frame is an image part, since servers thin out frames that come as a video."""
    fields = {"model": model, "max_tokens": request.max_tokens, "temperature": 0}
    if logprobs:
        fields |= {"logprobs": True, "top_logprobs": TOP_TOKENS}
    text = json.dumps({**fields, "messages": request.messages(lambda _: _HOLE)})
    first, *rest = text.encode().split(_BEFORE_PICTURE)
    pieces = [first]
    for (_, picture), after in zip(request.shown, rest, strict=True):
        pieces += (_BEFORE_PICTURE, _base64(picture), after)
    return b"".join(pieces)


@cached(LRUCache(64 * 2**20, len), key=lambda picture: picture.digest, lock=threading.Lock())
def _base64(picture: Picture) -> bytes:
    return base64.b64encode(picture.jpeg)


def post(client: openai.OpenAI, body: bytes) -> Reply:
    """Raises one of `client.FAULTS`."""
    response = client.post("/chat/completions", cast_to=bytes, content=body, options={"max_retries": 0})
    try:
        return _read(json.loads(response))
    except (LookupError, TypeError, AttributeError, json.JSONDecodeError):
        raise ValueError("its reply is no chat completion") from None


def _read(completion: dict[str, Any]) -> Reply:
    choice = completion["choices"][0]
    text, ending = choice["message"].get("content"), choice.get("finish_reason")
    # A model may run out of tokens before it begins its text.
    if text is None and ending == "length":
        text = ""
    if not isinstance(text, str) or ending in ("error", "abort"):
        raise ValueError(f"its reply holds no text, and ended with {ending!r}")
    if not text.strip() and ending != "length":
        raise EmptyReplyError("its reply is empty")
    tokens = (choice.get("logprobs") or {}).get("content") or []
    top = next((token.get("top_logprobs") for token in tokens if letter_of(token["token"])), None) or []
    usage = completion.get("usage") or {}
    counts = {
        "prompt_tokens": usage.get("prompt_tokens"),
        "reused_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        "output_tokens": usage.get("completion_tokens"),
    }
    return Reply(
        text.strip(),
        letter_probabilities((other["token"], other["logprob"]) for other in top),
        {name: count for name, count in counts.items() if isinstance(count, int)},
    )


def status(fault: Exception) -> int:
    """The HTTP status, or 0 where there was none."""
    return fault.status_code if isinstance(fault, openai.APIStatusError) else 0


def is_final(fault: Exception) -> bool:
    """The server understood, and said no."""
    return (400 <= status(fault) < 500 and status(fault) not in (408, 409, 429)) or status(fault) == 501


def is_unreachable(fault: Exception) -> bool:
    """Nothing was sent."""
    return type(fault.__cause__).__name__ in ("ConnectError", "ConnectTimeout")


def is_unavailable(fault: Exception) -> bool:
    """The server is away or says that it is busy, which is never the request's fault."""
    # OpenAI answers 429 to a request that is larger than a whole minute's allowance.
    return is_unreachable(fault) or (status(fault) in (429, 503) and "too large" not in str(fault).lower())


def may_be_load(fault: Exception) -> bool:
    """A fault that other calls may have caused."""
    return isinstance(fault, openai.APIConnectionError) or status(fault) in (408, 429, 502, 503, 504)


def retry_after_s(fault: Exception) -> float | None:
    """How long the server asks us to wait."""
    headers = fault.response.headers if isinstance(fault, openai.APIStatusError) else {}
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * unit_s
    return None
