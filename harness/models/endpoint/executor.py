"""The `openai` executor: vLLM, SGLang or any other compatible server, in one replica or several."""

import logging
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Self

from PIL import Image

from harness.cache import content_key
from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models.endpoint import chat
from harness.models.endpoint.call_queue import CallQueue
from harness.models.endpoint.errors import CallError
from harness.models.endpoint.replicas import LoadBalancer, ServerReplica
from harness.models.endpoint.retries import Hopeless, Tries, fails_check, is_final
from harness.models.executor import Reply, Request
from harness.models.roles import Resources
from harness.settings import ExecutorSettings
from harness.video.picture import Picture

_KNOWN_GOOD = Request((("", Picture.of(Image.new("RGB", (64, 64), "red"))),), "Name the colour.", 4)

logger = logging.getLogger(__name__)


class _GaveUpError(Exception):
    """The tries have ended. `fault` is the last one, which `server` gave; `empty`, that most were empty."""

    def __init__(self, faults: list[CallError], replica: ServerReplica) -> None:
        self.faults, self.fault, self.server = faults, faults[-1], replica.server
        self.empty = 2 * sum(isinstance(fault, chat.EmptyReplyError) for fault in faults) > len(faults)


class EndpointExecutor:
    """Retries what may pass, and tells a request's own faults from the server's."""

    def __init__(self, settings: ExecutorSettings, usual_frames: int = 1) -> None:
        self._settings = settings
        self._usual_frames = usual_frames
        self._replicas = LoadBalancer(settings)
        self._queue = CallQueue(settings.concurrency)
        self._pool = ThreadPoolExecutor(settings.concurrency, "endpoint")
        self.served_model: str | None = None  # as its replies name it, which may be an alias's target
        self.gives_probabilities = True
        self._stop: str | None = None  # why no further call may be made
        self._swapped = False  # whether another model has answered
        self._wants_logprobs = True
        self._mute = False  # whether even the call that is known to be good gets an empty reply
        self._too_slow: list[tuple[int, int]] = []  # pictures and tokens of calls that timed out alone
        # A server does not say which weights it runs: unless the user does, replies serve this run alone.
        self._revision = settings.revision or uuid.uuid4().hex

    @classmethod
    def build(cls, resources: Resources) -> Self:
        return cls(resources.settings.executor, resources.settings.harness.frames)

    @property
    def weights_identity(self) -> str:
        if not self.served_model:
            return self.identity
        return f"{self.served_model!r} {'with' if self.gives_probabilities else 'without'} log-probabilities"

    @property
    def identity(self) -> str:
        # The first replica names the service: two servers may give one name to different weights.
        service = (self._settings.replicas[0], self._settings.model, self._revision, self._wants_logprobs)
        if self.served_model in (None, self._settings.model):
            return content_key(*service)
        return content_key(*service, self.served_model)

    def check(self) -> None:
        """Learn each replica's model, and whether it gives probabilities and takes a seed's pictures."""
        if problems := list(filter(None, self._pool.map(self._problem, self._replicas.all))):
            raise InputError(*problems)
        named = {replica.model: replica.url for replica in self._replicas.all if replica.model}
        if len(named) > 1:
            models = ", ".join(f"{url} runs {model!r}" for model, url in named.items())
            raise InputError(
                f"executor.base_url: the replicas run different models: {models}. "
                "List only servers of one model."
            )
        self._accept(chat.Completion(Reply("", {}), next(iter(named), None)))
        self.gives_probabilities &= self._wants_logprobs
        if not self.gives_probabilities:
            how = "ignores the request for" if self._wants_logprobs else "refuses to give"
            logger.warning("The server %s log-probabilities, so options score 1 or 0.", how)

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        return (map if len(requests) == 1 else self._pool.map)(self._complete, requests)

    def ask_replica(self, url: str, requests: Sequence[Request]) -> list[Reply | None]:
        """What one of `ExecutorSettings.replicas` says now, past all caches. None for a call it refuses."""
        replica = next(one for one in self._replicas.all if one.url == url)

        def ask(request: Request) -> Reply | None:
            try:
                return self._complete(request, replica)
            except RequestRefusedError:
                return None

        return list(self._pool.map(ask, requests))

    def close(self) -> None:
        self._stop = "The executor was closed."
        self._pool.shutdown(wait=False, cancel_futures=True)
        for replica in self._replicas.all:
            replica.server.close()

    def _problem(self, replica: ServerReplica) -> str | None:
        try:
            try:
                self._greet(replica, 1)
            except _GaveUpError as failure:
                if failure.fault.status_code not in (400, 403, 422, 500, 501):
                    raise
                self._wants_logprobs = False
                self._greet(replica, 1)
        except _GaveUpError as failure:
            return failure.server.problem(failure.fault)
        try:
            self._greet(replica, self._usual_frames)
        except _GaveUpError as failure:
            if failure.fault.no_access or failure.fault.unavailable:
                return failure.server.problem(failure.fault)
            return (
                f"harness.frames: the server takes one picture but not {self._usual_frames}. "
                f"{failure.server.explain(failure.fault)} "
                "Raise its limit (in vLLM, --limit-mm-per-prompt), or lower harness.frames."
            )
        return None

    def _greet(self, replica: ServerReplica, pictures: int) -> None:
        try:
            greeting = replace(_KNOWN_GOOD, shown=_KNOWN_GOOD.shown * pictures)
            completion = self._send(greeting, fails_check, only=replica)
        except _GaveUpError as failure:
            if not failure.empty:
                raise
            self._mute = True
        else:
            replica.model = completion.model
            if completion.lacks_probabilities:
                self.gives_probabilities = False

    def _complete(self, request: Request, only: ServerReplica | None = None) -> Reply:
        # The server may have come back only just now, so a request gets a second series of tries.
        for _ in range(2):
            try:
                return self._accept(self._send(request, is_final, only=only))
            except _GaveUpError as error:
                failure = error
            self._require_health(only)
        if failure.empty:
            return Reply("", {})
        if failure.fault.no_access:
            raise InfrastructureError(failure.server.diagnose(failure.fault))
        if any(fault.may_be_load for fault in failure.faults):
            return self._complete_alone(request, failure, only)
        raise _refusal(request, failure)

    def _complete_alone(self, request: Request, failure: _GaveUpError, only: ServerReplica | None) -> Reply:
        """Under load a small call gets through where a large one does not, so the other calls pause."""
        size = (len(request.shown), request.max_tokens)
        with self._queue.alone():
            # Else each of a harness's calls in flight would hold up all others for a whole timeout.
            if failure.fault.timed_out and any(size[0] >= a and size[1] >= b for a, b in self._too_slow):
                raise _refusal(request, failure)
            try:
                return self._accept(
                    self._send(request, lambda faults: not faults[-1].unavailable, only=only, queue=False)
                )
            except _GaveUpError as error:
                failure = error
            if failure.fault.timed_out:
                self._too_slow.append(size)
        if all(fault.unavailable for fault in failure.faults):
            raise InfrastructureError(
                f"{failure.server.explain(failure.fault)} Try again later, or lower executor.concurrency."
            )
        if failure.fault.no_access:
            raise InfrastructureError(failure.server.diagnose(failure.fault))
        self._require_health(only)
        raise _refusal(request, failure)

    def _accept(self, completion: chat.Completion) -> Reply:
        """The reply, unless this one or any before it came from another model."""
        self.served_model = self.served_model or completion.model
        if completion.model not in (None, self.served_model):
            self._stop = (
                f"executor.model: the server's replies came from {self.served_model!r}, and now come from "
                f"{completion.model!r}. Scores of two models do not compare. Serve the first one again, or "
                "start anew with a name in executor.model that stands for one model only."
            )
            self._swapped = True
        if self._swapped:
            raise InfrastructureError(self._stop)
        return completion.reply

    def _require_health(self, only: ServerReplica | None) -> None:
        try:
            self._accept(self._send(_KNOWN_GOOD, is_final, only=only))
        except _GaveUpError as failure:
            if not (failure.empty and self._mute):
                raise InfrastructureError(failure.server.diagnose(failure.fault)) from None

    def _send(
        self, request: Request, hopeless: Hopeless, *, only: ServerReplica | None = None, queue: bool = True
    ) -> chat.Completion:
        """Try each replica, and again after a pause, until the retries end or the faults are hopeless."""
        tried: list[ServerReplica] = []
        key = request.prefix if request.shown else request.prompt
        write = partial(chat.write_body, request, self._settings.model, self._wants_logprobs)

        def attempt() -> chat.Completion:
            with self._queue.turn(request, write) if queue else nullcontext(write()) as body:
                if self._stop:
                    raise InfrastructureError(self._stop)
                tried.append(only or self._replicas.choose(key, tried))
                return self._post(tried[-1], request, body)

        def pause(fault: CallError, retries: int) -> None:
            replica = tried[-1]
            if not only and fault.unreachable and not replica.missed:
                replica.missed = True
                logger.warning("%s It will be tried again.", replica.server.explain(fault))
            replica.server.rate_limiter.pause(fault, retries)

        tries = Tries(self._settings.retries, hopeless, 1 if only else len(self._replicas.all))
        try:
            return tries.run(attempt, pause)
        except CallError as fault:
            if fault.spent or fault.waited_out:
                raise InfrastructureError(tried[-1].server.diagnose(fault)) from None
            raise _GaveUpError(tries.faults, tried[-1]) from None

    def _post(self, replica: ServerReplica, request: Request, body: bytes) -> chat.Completion:
        with self._replicas.using(replica):
            completion = chat.read_completion(replica.server.post(body, chat.response_bytes(request)))
        return replace(completion, model=completion.model and replica.server.quote(completion.model))


def _refusal(request: Request, failure: _GaveUpError) -> RequestRefusedError:
    why = f"{failure.fault.gist}; frames: {len(request.shown)}"
    return RequestRefusedError(failure.server.cause(failure.fault), why)
