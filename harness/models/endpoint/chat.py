"""The body of a chat request, and the reply in a chat completion."""

import base64
import json
import math
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache, cached

from harness.answers.asides import THOUGHT
from harness.models.endpoint.errors import CallError, GarbledError
from harness.models.executor import Reply, Request
from harness.models.probabilities import at_lone_letters, letter_of
from harness.video.picture import Picture

_HOLE = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,"}}
_BEFORE_PICTURE = b'"url": "data:image/jpeg;base64,'  # no text can hold it, since its quotes are escaped
_THOUGHT = re.compile(THOUGHT, re.I | re.S)
_MOST_TOKENS = 20_000_000  # more than any model takes in one call


class EmptyReplyError(CallError):
    """The model said nothing: a fault of the server if it passes, and the model's reply if it lasts."""

    retry_after_s = 0


class FilteredError(CallError):
    final = True


@dataclass(frozen=True)
class Completion:
    reply: Reply
    model: str | None = None  # the one that the server says has answered
    lacks_probabilities: bool = False  # it has text, and no token of it comes with alternatives
    has_thought: bool = False  # in its text, beside it, or in its count of tokens


def write_body(request: Request, fields: Mapping[str, Any]) -> bytes:
    """Each frame is an image part, since servers thin out frames that come as a video."""
    first, *rest = json.dumps(request.messages(lambda _: _HOLE)).encode().split(_BEFORE_PICTURE)
    pieces = [json.dumps(fields).encode()[:-1], b', "messages": ', first]
    for (_, picture), after in zip(request.shown, rest, strict=True):
        pieces += (_BEFORE_PICTURE, _base64(picture), after)
    for _, picture in request.shown:
        picture.release()  # the body holds them now, for as long as the call takes
    return b"".join([*pieces, b"}"])


@cached(LRUCache(64 * 2**20, len), key=lambda picture: picture.digest, lock=threading.Lock())
def _base64(picture: Picture) -> bytes:
    return base64.b64encode(picture.jpeg)


def response_bytes(max_tokens: int) -> int:
    """More than any true response takes, with the alternatives of each token written out."""
    return 2**20 + 2**14 * max_tokens


def read_completion(completion: dict[str, Any]) -> Completion:
    """Raises CallError."""
    try:
        return _read(completion)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise GarbledError from None


def _read(completion: dict[str, Any]) -> Completion:
    choice = completion["choices"][0]
    message, ending = choice.get("message", {}), choice.get("finish_reason")
    text, has_thought = message.get("content"), _has_thought(completion, message)
    if ending == "content_filter" and not text:
        raise FilteredError("a content filter withheld its reply")
    # A model may run out of tokens before it begins its text.
    if text is None and (ending == "length" or has_thought):
        text = ""
    if not isinstance(text, str) or ending in ("error", "abort"):
        raise CallError(f"its reply holds no text, and ended with {ending!r}")
    if not text.strip() and ending != "length" and not has_thought:
        raise EmptyReplyError("its reply is empty")
    text, thoughts = _THOUGHT.subn("", text)
    text = text.encode(errors="replace").decode()  # half a character cannot be printed or stored
    tokens, model = _tokens(choice.get("logprobs")), completion.get("model")
    first, *later = at_lone_letters(text, tokens) or [{}]
    reply = Reply(
        text.strip(), first, token_counts(completion), ending == "length", later if any(later) else []
    )
    lacks_probabilities = bool(reply.text) and not any(others for _, others in tokens)
    model = model if model and isinstance(model, str) else None
    return Completion(reply, model, lacks_probabilities, has_thought or bool(thoughts))


def _has_thought(completion: dict[str, Any], message: dict[str, Any]) -> bool:
    counted = _fields(_fields(completion.get("usage")).get("completion_tokens_details")).get(
        "reasoning_tokens"
    )
    return bool(
        counted or any(str(message.get(name) or "").strip() for name in ("reasoning_content", "reasoning"))
    )


def token_counts(completion: dict[str, Any]) -> dict[str, int]:
    """Those of `Reply.tokens` that the server gives and that can be true."""
    usage = _fields(completion.get("usage"))
    counts = {
        "prompt_tokens": usage.get("prompt_tokens"),
        "reused_tokens": _fields(usage.get("prompt_tokens_details")).get("cached_tokens"),
        "output_tokens": usage.get("completion_tokens"),
        "total": usage.get("total_tokens"),
    }
    sound = {
        name: count for name, count in counts.items() if type(count) is int and 0 <= count <= _MOST_TOKENS
    }
    # Gemini bills thoughts as output, and counts them only in the total.
    if (total := sound.pop("total", 0)) and sound.get("prompt_tokens"):
        sound["output_tokens"] = max(sound.get("output_tokens", 0), total - sound["prompt_tokens"])
    return sound


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _tokens(logprobs: Any) -> list[tuple[str, list[tuple[str, float]]]]:
    """Each token with its alternatives. Log-probabilities that cannot be read do not cost the reply."""
    try:
        return [(_spelling(token), _alternatives(token)) for token in logprobs["content"]]
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        return []


def _alternatives(token: dict[str, Any]) -> list[tuple[str, float]]:
    listed = list(dict.fromkeys(map(_scored, token.get("top_logprobs") or [])))  # a server may repeat one
    if len(listed) < 2:  # one token alone says nothing of the other options
        return []
    said = _scored(token)
    letter = letter_of(said[0])
    # A token that was sampled need not be among the likeliest.
    return [*listed, said] if letter and all(letter_of(other) != letter for other, _ in listed) else listed


def _scored(token: dict[str, Any]) -> tuple[str, float]:
    logprob = token.get("logprob")  # JSON has no minus infinity, so some servers write null
    return _spelling(token), -math.inf if logprob is None else float(logprob)


def _spelling(token: dict[str, Any]) -> str:
    if (codes := token.get("bytes")) and isinstance(codes, list):
        return bytes(codes).decode(errors="replace")
    return str(token["token"])
