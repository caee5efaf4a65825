"""The body of a chat request, and the reply in a chat completion."""

import base64
import json
import threading
from typing import Any

from cachetools import LRUCache, cached

from harness.models.executor import TOP_TOKENS, Reply, Request, letter_of, letter_probabilities
from harness.models.transport import CallError
from harness.video.picture import Picture

_HOLE = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,"}}
_BEFORE_PICTURE = b'"url": "data:image/jpeg;base64,'  # no text can hold it, since its quotes are escaped


class EmptyReplyError(CallError):
    """The model said nothing: a fault of the server if it passes, and the model's reply if it lasts."""

    retry_after_s = 0


class FilteredError(CallError):
    final = True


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
    for _, picture in request.shown:
        picture.release()  # the body holds them now, for as long as the call takes
    return b"".join(pieces)


@cached(LRUCache(64 * 2**20, len), key=lambda picture: picture.digest, lock=threading.Lock())
def _base64(picture: Picture) -> bytes:
    return base64.b64encode(picture.jpeg)


def read_reply(response: bytes) -> Reply:
    """Raises CallError."""
    try:
        return _read(json.loads(response))
    except (LookupError, TypeError, AttributeError, ValueError):
        raise CallError("its reply is no chat completion") from None


def _read(completion: dict[str, Any]) -> Reply:
    choice = completion["choices"][0]
    text, ending = choice["message"].get("content"), choice.get("finish_reason")
    if ending == "content_filter" and not text:
        raise FilteredError("a content filter withheld its reply")
    # A model may run out of tokens before it begins its text.
    if text is None and ending == "length":
        text = ""
    if not isinstance(text, str) or ending in ("error", "abort"):
        raise CallError(f"its reply holds no text, and ended with {ending!r}")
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
