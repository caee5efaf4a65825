"""OpenAI's Responses API. Nothing is stored there, so reasoning comes encrypted and goes back each turn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from harness.models.endpoint.apis.base import (
    Api,
    Message,
    Turn,
    TurnTokens,
    count_at,
    objects_in,
    without_nulls,
)
from harness.models.endpoint.errors import CallError, GarbledError

if TYPE_CHECKING:
    from openai.types.responses import FunctionToolParam, ResponseInputContentParam, ResponseInputItemParam
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming


class Responses(Api):
    name = "responses"
    path = "/responses"

    def __init__(self) -> None:
        super().__init__()
        self._reasons = True

    def write(self, request: Mapping[str, Any], limit: int | None) -> Mapping[str, Any]:
        effort = request.get("reasoning_effort")
        body: ResponseCreateParamsNonStreaming = {
            "model": request["model"],
            "input": [item for message in request["messages"] for item in self._items(message)],
            "tools": [_tool(tool["function"]) for tool in request["tools"]],
            "store": False,
            "include": ["reasoning.encrypted_content"] if self._reasons else None,
            "reasoning": {"effort": effort} if effort else None,
            "max_output_tokens": limit,
        }
        return without_nulls(body)

    def read(self, reply: dict[str, Any]) -> Turn:
        if not isinstance(reply.get("output"), list):
            raise GarbledError
        if (status := reply.get("status")) not in (None, "completed", "incomplete"):
            raise CallError(f"its reply ended with {status!r}")
        items = [without_nulls(item) for item in objects_in(reply["output"])]
        said = [
            part for one in items if one.get("type") == "message" for part in objects_in(one.get("content"))
        ]
        calls = [
            (item.get("call_id"), item.get("name"), item.get("arguments"))
            for item in items
            if item.get("type") == "function_call"
        ]
        texts = [part.get("text") or part.get("refusal") for part in said]
        return self.turn(items, texts, calls, status == "incomplete")

    def tokens(self, usage: object) -> TurnTokens:
        return TurnTokens.billed(
            count_at(usage, "input_tokens"),
            count_at(usage, "output_tokens"),
            count_at(usage, "input_tokens_details", "cached_tokens"),
            count_at(usage, "input_tokens_details", "cache_write_tokens"),
        )

    def adapt(self, refusal: str) -> bool:
        if is_new := self._reasons and "encrypted content is not supported" in refusal.lower():
            self._reasons = False
        return is_new

    def _items(self, message: Message) -> Iterator[ResponseInputItemParam]:
        content, calls = message["content"], message.get("tool_calls", [])
        if message["role"] == "tool":
            yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        elif items := self.native_parts(message):
            yield from cast("list[ResponseInputItemParam]", _answered(items, [call["id"] for call in calls]))
        else:
            if content:
                parts = content if isinstance(content, str) else [_part(part) for part in content]
                yield {"role": message["role"], "content": parts}
            for call in calls:
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                yield {"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments}


def _answered(items: list[dict[str, Any]], call_ids: list[str]) -> list[dict[str, Any]]:
    """The server refuses a call without its result, and reasoning that nothing follows."""
    kept = [item for item in items if item.get("type") != "function_call" or item.get("call_id") in call_ids]
    while kept and kept[-1].get("type") == "reasoning":
        kept.pop()
    return kept


def _tool(function: dict[str, Any]) -> FunctionToolParam:
    """A strict tool could have no optional arguments."""
    return {
        "type": "function",
        "name": function["name"],
        "description": function["description"],
        "parameters": function["parameters"],
        "strict": False,
    }


def _part(part: dict[str, Any]) -> ResponseInputContentParam:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
