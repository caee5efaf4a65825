"""Mocks of the services that a proposer talks to. Each refuses what its docs and its SDK's types refuse."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from http.server import BaseHTTPRequestHandler
from itertools import count
from types import UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from harness.cache import content_key
from tests.support.agents import ToolServer

KEY = "not-a-real-key"


class RefusalError(Exception):
    def __init__(self, text, status=400):
        super().__init__(text)
        self.status = status


def require(condition, text, status=400):
    if not condition:
        raise RefusalError(text, status)


def size(content):
    """In tokens of 4 characters."""
    return len(json.dumps(content)) // 4


@cache
def _fields(form):
    return get_type_hints(form, include_extras=True)


def fits(value, form):
    """Whether JSON data is of an SDK's type, with no field that the type lacks."""
    origin, parts = get_origin(form), get_args(form)
    if origin in (Required, Annotated):
        return fits(value, parts[0])
    if origin in (Union, UnionType):
        return any(fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (list, Iterable) or "Sequence" in getattr(origin, "__name__", ""):
        return isinstance(value, list) and all(fits(one, parts[0]) for one in value)
    if not is_typeddict(form):
        return isinstance(value, origin or form)
    fields = _fields(form)
    needed = {name for name, one in fields.items() if get_origin(one) is Required}
    is_shaped = isinstance(value, dict) and needed <= value.keys() <= fields.keys()
    return is_shaped and all(fits(one, fields[name]) for name, one in value.items())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = getattr(server, self.path.removeprefix("/v1/").replace("/", "_") + "_route", None)
        try:
            require(route, "Not found", 404)
            require(server.key_in(self.headers, self.path) == KEY, "Invalid key", 401)
            status, reply = 200, route(body)
            server.bodies.append(body)
            server.paths[self.path] += 1
        except RefusalError as refusal:
            status, reply = refusal.status, {"error": {"message": str(refusal)}}
            server.refusals.append(str(refusal))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


class Service(ToolServer):
    """It thinks before each reply. `bill` has the tokens `read` in all, `cached`, `stored`, `written`."""

    def __init__(self, model=None):
        super().__init__(model)
        self.RequestHandlerClass = _Handler
        self.refusals, self.paths, self.bill, self.limits = [], Counter(), Counter(), []
        self.numbers = count()

    def key_in(self, headers, path):
        return headers.get("Authorization", "").removeprefix("Bearer ")

    def think(self, messages):
        """The text, the calls with their ids, and whether they were cut off."""
        choice = self.choose(messages)
        calls = [
            {"id": f"call_{next(self.numbers)}", **one} for one in choice["message"].get("tool_calls", [])
        ]
        return choice["message"].get("content"), calls, choice.get("finish_reason") == "length"

    def charge(self, limit, **tokens):
        self.limits.append(limit)
        self.bill.update(tokens)


class _ChatService(Service):
    limit_name = "max_tokens"

    def chat_completions_route(self, body):
        messages = body["messages"]
        known = {"role", "content", "tool_calls", "tool_call_id", "reasoning", "reasoning_content"}
        require(all(message.keys() <= known for message in messages), "Unknown field in a message")
        called = [call["id"] for message in messages for call in message.get("tool_calls", [])]
        answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        require(called == answered, "Each tool call must be followed by its tool message")
        self.judge(body)
        text, calls, cut_off = self.think(messages)
        message = {"role": "assistant", "content": text, "tool_calls": calls or None}
        usage = {"prompt_tokens": size(messages), "completion_tokens": 50}
        choice = {"message": message, "finish_reason": "length" if cut_off else "stop"}
        reply = {"id": "chatcmpl-1", "choices": [choice], "usage": usage}
        self.charge(body.get(self.limit_name), read=size(messages), written=50)
        self.dress(reply, message, usage)
        return reply

    def judge(self, body):
        pass


class Vllm(_ChatService):
    context = 30_000

    def judge(self, body):
        limit = body.get("max_completion_tokens") or 0
        text = f"'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum context"
        require(limit + size(body["messages"]) <= self.context, f"{text} length is {self.context} tokens")
        for call in (call for message in body["messages"] for call in message.get("tool_calls", [])):
            require(
                isinstance(json.loads(call["function"]["arguments"]), dict), "Arguments must be an object"
            )

    def dress(self, reply, message, usage):
        message["reasoning"] = "Let me see."


class DeepSeek(_ChatService):
    """It ignores `max_completion_tokens`, and now and then replies without reasoning."""

    def judge(self, body):
        require(body.get("max_tokens", 1) <= 8192, "Invalid max_tokens value, the valid range is [1, 8192]")
        require(
            all("reasoning_content" in one for one in body["messages"] if one["role"] == "assistant"),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )

    def dress(self, reply, message, usage):
        message["reasoning_content"] = None if len(self.bodies) % 3 == 2 else "Let me see."
        usage["prompt_cache_hit_tokens"] = 64
        self.bill.update(cached=64)


class Gemini(_ChatService):
    """Its layer for chat completions."""

    limit_name = "max_completion_tokens"
    _KEYWORDS = "type description properties required items default minimum maximum enum title anyOf format"

    def judge(self, body):
        both = {"max_tokens", "max_completion_tokens"} <= body.keys()
        require(not both, "max_tokens and max_completion_tokens cannot both be set")
        for tool in body["tools"]:
            schema = tool["function"]["parameters"]
            require(schema["properties"], "parameters.properties: should be non-empty for OBJECT type")
            for name in (name for one in (schema, *schema["properties"].values()) for name in one):
                require(name in self._KEYWORDS.split(), f'Unknown name "{name}": Cannot find field.')
        for first in (message["tool_calls"][0] for message in body["messages"] if "tool_calls" in message):
            require(first.get("extra_content") == self._signed(first), "Missing a thought_signature")

    def dress(self, reply, message, usage):
        for first in (message["tool_calls"] or [])[:1]:
            first["extra_content"] = self._signed(first)
        usage["total_tokens"] = usage["prompt_tokens"] + 50 + 200  # only here is its thinking counted
        self.bill.update(written=200)

    def _signed(self, call):
        return {"google": {"thought_signature": content_key(call["id"])}}


class OpenAi(Service):
    reasons = True

    def __init__(self, model=None):
        self._before = {}  # the reasoning that came before each item
        super().__init__(model)

    def chat_completions_route(self, body):
        raise RefusalError(
            "Function tools with reasoning_effort are not supported. Use /v1/responses instead."
        )

    def responses_route(self, body):
        from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

        require(fits(body, ResponseCreateParamsNonStreaming), "Unknown or invalid parameter")
        require(body.get("store") is False, "This organization keeps no data, so store must be false")
        require(self.reasons or "include" not in body, "Encrypted content is not supported with this model.")
        require(body.get("max_output_tokens", 16) >= 16, "Expected a value >= 16")
        self._judge(items := body["input"])
        text, calls, cut_off = self.think([self._as_chat(item) for item in items])
        output = [{"type": "function_call", "call_id": one["id"], **one["function"]} for one in calls]
        if text:
            said = [{"type": "output_text", "text": text, "annotations": []}]
            output.insert(0, {"type": "message", "role": "assistant", "content": said, "status": "completed"})
        output = [{"id": f"item_{next(self.numbers)}", **item} for item in output]
        if self.reasons:
            thought = {"type": "reasoning", "id": f"rs_{next(self.numbers)}", "summary": [], "content": None}
            if "reasoning.encrypted_content" in body.get("include", []):
                thought["encrypted_content"] = content_key(thought["id"])
            self._before |= {item["id"]: thought["id"] for item in output[:1]}
            output.insert(0, thought)
        self.charge(body.get("max_output_tokens"), read=size(items), written=50, cached=64)
        usage = {
            "input_tokens": size(items),
            "output_tokens": 50,
            "input_tokens_details": {"cached_tokens": 64},
        }
        status = "incomplete" if cut_off else "completed"
        return {"id": "resp_1", "status": status, "error": None, "output": output, "usage": usage}

    def _judge(self, items):
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            if item.get("type") == "reasoning":
                require(item.get("encrypted_content") == content_key(item["id"]), "Item not found", 404)
                require(
                    self._before.get(after.get("id")) == item["id"], "Reasoning without its following item"
                )
            elif item.get("id") in self._before:
                require(before.get("id") == self._before[item["id"]], "An item without its reasoning item")
        called, answered = (
            [item["call_id"] for item in items if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        require(called == answered, "No tool output found for function call")

    def _as_chat(self, item):
        if item.get("type") == "function_call_output":
            return {"role": "tool", "content": item["output"]}
        return {"role": "assistant"} if "type" in item else item


class Anthropic(_ChatService):
    """Its Messages API, and its layer for chat completions, which has no cache."""

    thinking = "adaptive"
    _LEAST_CACHED, _LOOK_BACK = 1024, 20  # tokens, and blocks before a mark

    def __init__(self, model=None):
        self._cache = set()
        super().__init__(model)

    def key_in(self, headers, path):
        is_native = path.endswith("messages")
        require(not is_native or headers["anthropic-version"], "anthropic-version: header is required")
        return headers["x-api-key"] if is_native else super().key_in(headers, path)

    def dress(self, reply, message, usage):
        reply["id"] = "msg_1"

    def messages_route(self, body):
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

        require(fits(body, MessageCreateParamsNonStreaming), "Extra inputs are not permitted")
        thinking = body.get("thinking", {})
        kind = thinking.get("type", self.thinking)
        require(kind == self.thinking, f"{kind} thinking is not supported on this model")
        require(1024 <= thinking.get("budget_tokens", 1024) < body["max_tokens"], "budget_tokens is invalid")
        self._judge(body["messages"], needs_thinking="budget_tokens" in thinking)
        blocks = [block for message in body["messages"] for block in message["content"]]
        usage = self._use_cache([body["tools"], body.get("system"), thinking], blocks, body["max_tokens"])
        system = [{"role": "system"}] * ("system" in body)
        text, calls, cut_off = self.think([*system, *self._as_chat(body["messages"])])
        thought = {"type": "thinking", "thinking": "", "signature": content_key(_unmarked(blocks))}
        content = [thought] * bool(thinking) + [{"type": "text", "text": text or "\n"}]
        for one in calls:
            name, arguments = one["function"]["name"], json.loads(one["function"]["arguments"])
            content.append({"type": "tool_use", "id": one["id"], "name": name, "input": arguments})
        ending = "max_tokens" if cut_off else "tool_use" if calls else "end_turn"
        return {"id": "msg_1", "content": content, "stop_reason": ending, "usage": usage}

    def _judge(self, messages, needs_thinking):
        require(messages[0]["role"] == messages[-1]["role"] == "user", "The user must be first and last")
        earlier, called = [], []
        for message in messages:
            blocks = message["content"]
            require(blocks and all(one.get("text", "x").strip() for one in blocks), "Text must not be blank")
            answered = [block.get("tool_use_id") for block in blocks[: len(called)]]
            require(
                answered == called, "tool_use ids were found without tool_result blocks immediately after"
            )
            called = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(all(re.fullmatch(r"[\w-]+", one) for one in called), "tool_use.id must match its pattern")
            if blocks[0]["type"] == "thinking":
                require(
                    blocks[0]["signature"] == content_key(earlier), "Invalid `signature` in `thinking` block"
                )
            else:
                require(not (needs_thinking and called), "Expected `thinking` or `redacted_thinking`")
            earlier += _unmarked(blocks)

    def _use_cache(self, start, blocks, limit):
        """A prefix is stored at a mark, and found at a mark or a little before one."""
        marks = [at + 1 for at, block in enumerate(blocks) if "cache_control" in block]
        require(len(marks) <= 4, "A maximum of 4 blocks with cache_control may be provided")
        plain = _unmarked(blocks)
        ends = {end for mark in marks for end in range(max(1, mark - self._LOOK_BACK), mark + 1)}
        prefixes = {end: json.dumps([start, plain[:end]]) for end in ends}
        cached = max((len(one) // 4 for one in prefixes.values() if one in self._cache), default=0)
        new = [prefixes[mark] for mark in marks if len(prefixes[mark]) // 4 >= self._LEAST_CACHED]
        self._cache.update(new)
        read, stored = size([start, plain]), max((len(one) // 4 for one in new), default=cached) - cached
        self.charge(limit, read=read, cached=cached, stored=stored, written=50)
        counts = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": stored}
        return {"input_tokens": read - cached - stored, "output_tokens": 50, **counts}

    def _as_chat(self, messages):
        brief = "".join(block["text"] for block in messages[0]["content"])
        yield {"role": "user", "content": brief}
        for message in messages[1:]:
            for block in message["content"]:
                yield {"role": message["role"], "content": block.get("content") or block.get("text") or block}


def _unmarked(blocks):
    return [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]
