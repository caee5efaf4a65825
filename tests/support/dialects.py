"""A mock of each service's chat route, which refuses what that service refuses.

The model behind them is `scripted_reply`. Each was written from the pages that its docstring names.
"""

import base64
import json
import math
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from harness.video.picture import Picture
from tests.support.scripted import ChatServer, scripted_reply

KEY = "a-key-for-the-mocks"
THOUGHT = "Is it A or C? Let me look at each picture again. " * 4
OPENAI_FIELDS = {"model", "messages", "max_tokens", "max_completion_tokens", "temperature", "seed"}


class RefusedError(Exception):
    def __init__(self, message, status=400):
        self.message, self.status = message, status


def refuse_if(condition, message, status=400):
    if condition:
        raise RefusedError(message, status)


def pictures_in(body):
    urls = [part["image_url"]["url"] for part in body["messages"][0]["content"] if "image_url" in part]
    return [Picture(base64.b64decode(url.partition(",")[2])) for url in urls]


def _tokens(text):
    return re.findall(r"</?think>| ?\w+|.", text)


class Service(ChatServer):
    """`refused` holds the bodies that were turned away, and `billed` the tokens of all the others."""

    path, query = "/v1", ""
    gives_logprobs = True
    thought_field = "reasoning_content"  # None hides the thought; "content" leaves it in the text
    opening = "<think>"
    thinks = False
    max_pictures = math.inf
    over_the_cap = ""

    def __init__(self, **traits):
        vars(self).update(traits)
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.url = self.url.removesuffix("/v1") + self.path + (self.query and f"?{self.query}")
        self.refused, self.billed = [], 0

    def is_authorized(self, headers):
        return headers["Authorization"] == f"Bearer {KEY}"

    def validate(self, body):
        """Raises RefusedError."""

    def is_thinking(self, body):
        return self.thinks

    def picture_tokens(self, picture):
        return 2 + math.prod(picture.image().size) // 1024

    def kept(self, pictures):
        return pictures

    def limit(self, body):
        return body.get("max_completion_tokens") or body.get("max_tokens") or 10**6

    def error(self, refusal):
        return {"error": {"message": refusal.message}}

    def usage(self, read, thought, said):
        return {
            "prompt_tokens": read,
            "completion_tokens": thought + said,
            "total_tokens": read + thought + said,
        }

    def complete(self, body):
        self.validate(body)
        pictures, prompt = pictures_in(body), body["messages"][0]["content"][-1]["text"]
        refuse_if(len(pictures) > self.max_pictures, self.over_the_cap.format(self.max_pictures))
        reply = scripted_reply(pictures := self.kept(pictures), prompt)
        thought = _tokens(f"{self.opening}{THOUGHT}</think>") if self.is_thinking(body) else []
        tokens = (whole := thought + _tokens(reply.text))[: self.limit(body)]
        thought, said = tokens[: len(thought)], tokens[len(thought) :]
        message = {"content": "".join(tokens if self.thought_field == "content" else said) or None}
        if thought and self.thought_field not in (None, "content"):
            message[self.thought_field] = re.sub("</?think>", "", "".join(thought))
        choice = {"message": message, "finish_reason": "stop" if tokens == whole else "length"}
        if self.gives_logprobs and body.get("logprobs"):
            shares = [{token: 0.9, "~": 0.1} for token in tokens]
            shares[-1] = reply.letters if said and reply.letters else shares[-1]
            choice["logprobs"] = {"content": list(map(_listed, tokens, shares))}
        read = len(_tokens(prompt)) + sum(map(self.picture_tokens, pictures))
        self.billed += read + len(tokens)
        return {
            "model": body["model"],
            "choices": [choice],
            "usage": self.usage(read, len(thought), len(said)),
        }


def _listed(token, shares):
    top = [{"token": other, "logprob": math.log(share)} for other, share in shares.items()]
    return {"token": token, "logprob": math.log(shares[token]), "top_logprobs": top}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, url = self.server, urlsplit(self.path)
        server.bodies.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        try:
            refuse_if(
                (url.path, url.query) != (f"{server.path}/chat/completions", server.query), "No route", 404
            )
            refuse_if(not server.is_authorized(self.headers), "Access denied", 401)
            status, payload = 200, server.complete(body)
        except RefusedError as refusal:
            server.refused.append(body)
            status, payload = refusal.status, server.error(refusal)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def log_message(self, *_):
        pass


class Vllm(Service):
    """docs.vllm.ai/en/latest/features/reasoning_outputs, and vllm-project/vllm issue 17092.

    Without `has_switch` the chat template always thinks, and an effort of "none" only hides that.
    """

    over_the_cap = "At most {} image(s) may be provided in one request."
    thought_field = "reasoning"
    has_switch = True
    max_logprobs = 20

    def validate(self, body):
        asked = body.get("top_logprobs", 0)
        refuse_if(
            asked > self.max_logprobs,
            f"Requested sample logprobs of {asked}, which is greater than max allowed: {self.max_logprobs}",
        )

    def is_thinking(self, body):
        is_off = self.has_switch and body.get("chat_template_kwargs", {}).get("enable_thinking") is False
        return self.thinks and not is_off

    def complete(self, body):
        completion = super().complete(body)
        if body.get("reasoning_effort") == "none":
            completion["choices"][0]["message"].pop("reasoning", None)
        return completion


class Sglang(Vllm):
    """docs.sglang.ai/basic_usage/openai_api_completions.html. Without a parser, thoughts stay in the text."""

    thought_field = "content"
    over_the_cap = "Image count exceeds limit {} per request."

    def error(self, refusal):
        return {"object": "error", "message": refusal.message, "code": refusal.status}


class LlamaCpp(Vllm):
    """ggml-org/llama.cpp, tools/server/README.md."""

    thought_field = "reasoning_content"
    context = 8192

    def kept(self, pictures):
        is_full = sum(map(self.picture_tokens, pictures)) > self.context
        refuse_if(is_full, "the request exceeds the available context size, try increasing it")
        return pictures


class Ollama(Service):
    """ollama/ollama, openai/openai.go and server/prompt.go: early parts that do not fit are left out."""

    thought_field = "reasoning"
    context = 4096

    def validate(self, body):
        effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort", "low")
        refuse_if(effort not in ("none", "low", "medium", "high"), f"invalid reasoning value: {effort!r}")

    def is_thinking(self, body):
        return self.thinks and body.get("reasoning_effort") != "none"

    def limit(self, body):
        return body.get("max_tokens") or 10**6

    def kept(self, pictures):
        while sum(map(self.picture_tokens, pictures)) > self.context:
            pictures = pictures[1:]
        return pictures


class OpenAi(Service):
    """developers.openai.com/api/docs/guides/reasoning, and the errors quoted in vercel/ai issue 10932 and
    IBM/chuk-llm issue 3. A model with `efforts` reasons, and takes a temperature only at "none"."""

    thought_field = None
    efforts = ()
    max_logprobs = 20

    def validate(self, body):
        known = {*OPENAI_FIELDS, "logprobs", "top_logprobs", *["reasoning_effort"] * bool(self.efforts)}
        for name in body:
            refuse_if(name not in known, f"Unknown parameter: '{name}'.")
        if self.efforts:
            refuse_if(
                "max_tokens" in body,
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead.",
            )
            refuse_if(
                body.get("reasoning_effort", "low") not in self.efforts,
                f"Unsupported value: 'reasoning_effort'. Supported values are: {self.efforts}.",
            )
            refuse_if(self.limit(body) < 16, "Invalid 'max_output_tokens': Expected a value >= 16.")
        if self.is_thinking(body):
            refuse_if(body.get("temperature", 1) != 1, "Unsupported value: 'temperature' does not support 0.")
            refuse_if("logprobs" in body, "You are not allowed to request logprobs from this model", 403)
            refuse_if(
                self.limit(body) < len(_tokens(THOUGHT)),
                "Could not finish the message because max_tokens or model output limit was reached.",
            )
        refuse_if("top_logprobs" in body and not body.get("logprobs"), "'top_logprobs' needs 'logprobs'.")
        refuse_if(
            body.get("top_logprobs", 0) > self.max_logprobs,
            f"Invalid value for 'top_logprobs': must be less than or equal to {self.max_logprobs}.",
        )

    def is_thinking(self, body):
        return bool(self.efforts) and body.get("reasoning_effort") != "none"

    def picture_tokens(self, picture):
        return 85 + 170 * math.prod(math.ceil(side / 512) for side in picture.image().size)

    def usage(self, read, thought, said):
        return super().usage(read, thought, said) | {
            "completion_tokens_details": {"reasoning_tokens": thought}
        }


class Azure(OpenAi):
    """learn.microsoft.com/azure/ai-foundry/openai/reference; Azure/azure-rest-api-specs issue 46145 for the
    cap, and confident-ai/deepeval issue 843 for the alternatives."""

    path, query = "/openai/deployments/mine", "api-version=2024-10-21"
    max_logprobs = 5
    max_pictures = 50
    over_the_cap = "Exceeded maximum number of images ({}) allowed in the request."

    def is_authorized(self, headers):
        return headers["api-key"] == KEY


class OpenRouter(Service):
    """openrouter.ai/docs/use-cases/reasoning-tokens. It ignores unknown fields, and wraps errors."""

    path = "/api/v1"
    thought_field = "reasoning"
    gives_logprobs = False
    is_mandatory = False

    def validate(self, body):
        refuse_if(
            self.is_mandatory and not self.is_thinking(body), "Reasoning is mandatory for this endpoint."
        )

    def is_thinking(self, body):
        is_off = body.get("reasoning_effort") == "none" or body.get("reasoning", {}).get("enabled") is False
        return self.thinks and not is_off

    def error(self, refusal):
        raw = json.dumps(super().error(refusal))
        return {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}


class Gemini(Service):
    """ai.google.dev/gemini-api/docs/openai, and discuss.ai.google.dev/t/118724 for the efforts."""

    path = "/v1beta/openai"
    thought_field = None
    is_mandatory = False

    def validate(self, body):
        for name in body:
            refuse_if(
                name not in {*OPENAI_FIELDS, "reasoning_effort"},
                f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.',
            )
        effort = body.get("reasoning_effort", "low")
        refuse_if(effort not in ("none", "low", "medium", "high"), f"Invalid reasoning_effort: {effort}.")
        refuse_if(self.is_mandatory and effort == "none", "This model only works in thinking mode.")

    def is_thinking(self, body):
        return body.get("reasoning_effort") != "none"

    def picture_tokens(self, picture):
        return 258

    def usage(self, read, thought, said):
        return super().usage(read, thought, said) | {"completion_tokens": said}

    def error(self, refusal):
        return [{"error": {"code": 400, "message": refusal.message, "status": "INVALID_ARGUMENT"}}]


class Anthropic(Service):
    """docs.claude.com/en/api/openai-sdk, for the ignored fields; its page on vision, for the cap."""

    gives_logprobs = False
    max_pictures = 100
    over_the_cap = "Too much media in the request."
    takes_temperature = True

    def validate(self, body):
        refuse_if("temperature" in body and not self.takes_temperature, "`temperature` is deprecated.")
