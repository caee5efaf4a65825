"""Anthropic's Messages API, with its prompt cache and its thinking."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

from harness.models.endpoint.apis.base import (
    STABLE_CHARS,
    Api,
    Message,
    Turn,
    TurnTokens,
    count_at,
    objects_in,
)
from harness.models.endpoint.errors import GarbledError

if TYPE_CHECKING:
    from anthropic.types import ContentBlockParam, MessageParam, ThinkingConfigParam, ToolParam
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

_VERSION = "2023-06-01"
_LEAST_BUDGET = 1024  # tokens of thinking
_NO_SUCH_THINKING = re.compile(r"adaptive|thinking\S* is not supported|not support thinking", re.I)


class Messages(Api):
    name = "messages"
    path = "/messages"
    needs_limit = True

    def __init__(self) -> None:
        super().__init__()
        self._ways_to_think = ["adaptive", "enabled"]  # the first that the model has not refused

    def headers(self, usual: dict[str, str]) -> dict[str, str]:
        others = dict(usual)
        key = others.pop("Authorization", "").removeprefix("Bearer ")
        return {**others, "x-api-key": key, "anthropic-version": _VERSION}

    def write(self, request: Mapping[str, Any], limit: int | None) -> Mapping[str, Any]:
        assert limit is not None
        messages = [message for message in request["messages"] if message["role"] != "system"]
        turns = [
            (is_reply, [block for message in group for block in self._blocks(message)])
            for is_reply, group in groupby(messages, lambda message: message["role"] == "assistant")
        ]
        # The last mark stores this request. The one before finds the previous one, however far back it ends.
        for _, blocks in turns[-1:-4:-2]:
            blocks[-1:] = map(_marked, blocks[-1:])
        body: MessageCreateParamsNonStreaming = {
            "model": request["model"],
            "max_tokens": limit,
            "tools": [_tool(tool["function"]) for tool in request["tools"]],
            "messages": [_message(is_reply, blocks) for is_reply, blocks in turns],
        }
        if system := [message["content"] for message in request["messages"] if message["role"] == "system"]:
            body["system"] = "\n\n".join(system)
        if (effort := request.get("reasoning_effort")) != "none":
            if thinking := self._thinking(messages, limit):
                body["thinking"] = thinking
            if effort:
                body["output_config"] = {"effort": effort}
        return body

    def read(self, reply: dict[str, Any]) -> Turn:
        if not isinstance(reply.get("content"), list):
            raise GarbledError
        blocks = objects_in(reply["content"])
        calls = [
            (block.get("id"), block.get("name"), json.dumps(block.get("input"), ensure_ascii=False))
            for block in blocks
            if block.get("type") == "tool_use"
        ]
        cut_off = reply.get("stop_reason") in ("max_tokens", "model_context_window_exceeded")
        return self.turn(blocks, [block.get("text") for block in blocks], calls, cut_off)

    def tokens(self, usage: object) -> TurnTokens:
        cached, stored = (count_at(usage, f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
        read = count_at(usage, "input_tokens") + cached + stored
        return TurnTokens.billed(read, count_at(usage, "output_tokens"), cached, stored)

    def adapt(self, refusal: str) -> bool:
        if is_new := bool(self._ways_to_think and _NO_SUCH_THINKING.search(refusal)):
            del self._ways_to_think[0]
        return is_new

    def _thinking(self, messages: list[Message], limit: int) -> ThinkingConfigParam | None:
        if "adaptive" in self._ways_to_think:
            return {"type": "adaptive"}
        # Thinking with a budget is refused after tool calls that come without their thinking.
        is_whole = all(self.native_parts(message) for message in messages if message.get("tool_calls"))
        if self._ways_to_think and is_whole and limit // 2 >= _LEAST_BUDGET:
            return {"type": "enabled", "budget_tokens": limit // 2}
        return None

    def _blocks(self, message: Message) -> Iterator[ContentBlockParam]:
        content, calls = message["content"], message.get("tool_calls", [])
        if message["role"] == "tool":
            yield {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
        elif blocks := self.native_parts(message):
            answered = [call["id"] for call in calls]
            for block in blocks:
                is_unanswered = block.get("type") == "tool_use" and block.get("id") not in answered
                if not is_unanswered and str(block.get("text", "none")).strip():  # blank text is refused
                    yield cast("ContentBlockParam", block)
        elif isinstance(content, list):
            yield from map(_part, content)
        else:
            if stable := message.get(STABLE_CHARS, 0):
                yield _marked({"type": "text", "text": content[:stable]})
            if content[stable:].strip():
                yield {"type": "text", "text": content[stable:]}
            for call in calls:
                name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
                yield {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}


def _message(is_reply: bool, blocks: list[ContentBlockParam]) -> MessageParam:
    return cast("MessageParam", {"role": "assistant" if is_reply else "user", "content": blocks})


def _marked(block: ContentBlockParam) -> ContentBlockParam:
    """The server caches a request up to such a block."""
    return cast("ContentBlockParam", {**block, "cache_control": {"type": "ephemeral"}})


def _tool(function: dict[str, Any]) -> ToolParam:
    return {
        "name": function["name"],
        "description": function["description"],
        "input_schema": function["parameters"],
    }


def _part(part: dict[str, Any]) -> ContentBlockParam:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    data = part["image_url"]["url"].partition(",")[2]
    return {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": data}}
