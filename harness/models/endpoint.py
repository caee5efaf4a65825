"""The `openai` executor: vLLM, SGLang or any other compatible server."""

import logging
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import openai
from PIL import Image

from harness.cache import content_key
from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models.client import FAULTS, Server, first_choice, image_part
from harness.models.executor import TOP_TOKENS, Reply, Request, letter_of, letter_probabilities
from harness.settings import ExecutorSettings
from harness.video.picture import Picture

_KNOWN_GOOD = Request((("", Picture.of(Image.new("RGB", (64, 64), "red"))),), "Name the colour.", 4)
_OVERLOAD = (408, 429, 502, 503, 504)

logger = logging.getLogger(__name__)


class EndpointExecutor:
    """Sends each frame as an image part, since servers thin out frames that come as a video."""

    def __init__(self, settings: ExecutorSettings, usual_frames: int = 1) -> None:
        self._settings = settings
        self._usual_frames = usual_frames
        self._server = Server(settings, "executor", "images")
        self._client = self._server.client
        self._pool = ThreadPoolExecutor(settings.concurrency, "endpoint")
        self._wants_logprobs = True
        # A server does not say which weights it runs: unless the user does, replies serve this run alone.
        self._revision = settings.revision or uuid.uuid4().hex

    @property
    def identity(self) -> str:
        return content_key(
            self._settings.base_url, self._settings.model, self._revision, self._wants_logprobs
        )

    def check(self) -> None:
        """Learn whether the server gives log-probabilities, and takes as many pictures as a seed shows."""
        client = self._server.impatient_client
        try:
            try:
                self._send(_KNOWN_GOOD, client)
            except openai.APIStatusError as error:
                if error.status_code not in (400, 403, 422, 500, 501):
                    raise
                self._wants_logprobs = False
                self._send(_KNOWN_GOOD, client)
                logger.warning("The server refuses to give log-probabilities, so options score 1 or 0.")
        except FAULTS as error:
            raise InputError(f"executor.base_url: {self._server.diagnose(error)}") from None
        try:
            self._complete(replace(_KNOWN_GOOD, shown=_KNOWN_GOOD.shown * self._usual_frames))
        except RequestRefusedError as error:
            raise InputError(
                f"harness.frames: the server takes one picture but not {self._usual_frames}. {error} "
                "Raise its limit (in vLLM, --limit-mm-per-prompt), or lower harness.frames."
            ) from None

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        return self._pool.map(self._complete, requests)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _complete(self, request: Request) -> Reply:
        try:
            return self._send(request, self._client)
        except FAULTS:
            self._require_health()
        # The server may have come back only just now, so the request gets one more chance.
        try:
            return self._send(request, self._client.with_options(max_retries=0))
        except FAULTS as error:
            if isinstance(error, openai.APIConnectionError) or getattr(error, "status_code", 0) in _OVERLOAD:
                # Under load a small call gets through where a large one does not: no fault of the harness.
                raise InfrastructureError(
                    f"{self._server.explain(error)} Lower executor.concurrency, or raise executor.timeout_s."
                ) from None
            self._require_health()
            raise RequestRefusedError(self._server.explain(error)) from None

    def _require_health(self) -> None:
        try:
            self._send(_KNOWN_GOOD, self._client)
        except FAULTS as error:
            raise InfrastructureError(self._server.diagnose(error)) from None

    def _send(self, request: Request, client: openai.OpenAI) -> Reply:
        completion = client.chat.completions.create(
            model=self._settings.model,
            messages=request.messages(image_part),
            max_tokens=request.max_tokens,
            temperature=0,
            logprobs=True if self._wants_logprobs else openai.omit,
            top_logprobs=TOP_TOKENS if self._wants_logprobs else openai.omit,
        )
        choice = first_choice(completion)
        # No text is a reply only where the model ran out of tokens before it began one.
        text = (
            ""
            if choice.message.content is None and choice.finish_reason == "length"
            else choice.message.content
        )
        if not isinstance(text, str) or str(choice.finish_reason) in ("error", "abort"):
            raise ValueError(f"its reply holds no text, and ended with {choice.finish_reason!r}")
        tokens = (choice.logprobs and choice.logprobs.content) or []
        alternatives = next((token.top_logprobs for token in tokens if letter_of(token.token)), None) or []
        letters = letter_probabilities((other.token, other.logprob) for other in alternatives)
        return Reply(text.strip(), letters)
