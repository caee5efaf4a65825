"""The `openai` executor: vLLM, SGLang or any other compatible server, in one replica or several."""

import logging
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Self

from harness.cache import content_key
from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models.endpoint.chat import Completion
from harness.models.endpoint.dialect import Dialect, ServerFacts
from harness.models.endpoint.errors import CallError
from harness.models.endpoint.learning import GREETING, learn_dialect
from harness.models.endpoint.pictures import PictureWatch
from harness.models.endpoint.replicas import ServerReplica
from harness.models.endpoint.retries import Hopeless, fails_check, is_final
from harness.models.endpoint.sender import GaveUpError, Sender
from harness.models.executor import Reply, Request
from harness.models.roles import Resources
from harness.settings import ExecutorSettings, HarnessSettings

logger = logging.getLogger(__name__)


class EndpointExecutor:
    """Retries what may pass, and tells a request's own faults from the server's."""

    def __init__(
        self,
        settings: ExecutorSettings,
        usual_frames: int = 1,
        usual_pixels: int = HarnessSettings().max_pixels,
    ) -> None:
        self._settings = settings
        self._usual_frames = usual_frames
        self._sender = Sender(settings)
        self._replicas = self._sender.replicas.all
        self._dialect = Dialect(settings.extra_body or {})
        self._pictures = PictureWatch(usual_pixels)
        self._pool = ThreadPoolExecutor(settings.concurrency, "endpoint")
        self.served_model: str | None = None  # as its replies name it, which may be an alias's target
        self.gives_probabilities = True
        self._swapped = False  # whether another model has answered
        self._mute = False  # whether even the call that is known to be good gets an empty reply
        self._too_slow: list[tuple[int, int]] = []  # pictures and tokens of calls that timed out alone
        # A server does not say which weights it runs: unless the user does, replies serve this run alone.
        self._revision = settings.revision or uuid.uuid4().hex

    @classmethod
    def build(cls, resources: Resources) -> Self:
        limits = resources.settings.harness
        return cls(resources.settings.executor, min(limits.frames, limits.call_frames), limits.max_pixels)

    @property
    def server_facts(self) -> ServerFacts:
        """Known after `check`. A later call may still meet a cap on pictures."""
        return ServerFacts(self._dialect, self._pictures.cap)

    @property
    def reply_room(self) -> int:
        """The most tokens by which a reply may pass its request's `max_tokens`. Known after `check`."""
        return self._dialect.reply_room

    @property
    def weights_identity(self) -> str:
        if not self.served_model:
            return self.identity
        return f"{self.served_model!r} {'with' if self.gives_probabilities else 'without'} log-probabilities"

    @property
    def identity(self) -> str:
        # The first replica names the service: two servers may give one name to different weights.
        settings, dialect = self._settings, self._dialect
        service = (settings.replicas[0], settings.model, self._revision, dialect.asks_for_probabilities)
        served = None if self.served_model == settings.model else self.served_model
        return content_key(*service, *filter(None, (served, dialect.peculiarity)))

    def check(self) -> None:
        """Learn each replica's model and dialect, and whether it takes a seed's pictures."""
        learnt = list(self._pool.map(self._learn, self._replicas))
        if problems := [one for one in learnt if isinstance(one, str)]:
            raise InputError(*problems)
        named = {replica.model: replica.url for replica in self._replicas if replica.model}
        if len(named) > 1:
            models = ", ".join(f"{url} runs {model!r}" for model, url in named.items())
            raise InputError(
                f"executor.base_url: the replicas run different models: {models}. "
                "List only servers of one model."
            )
        self._dialect = _shared([one for one in learnt if isinstance(one, Dialect)])
        self._accept(Completion(Reply("", {}), next(iter(named), None)))
        self.gives_probabilities &= self._dialect.asks_for_probabilities
        if not self.gives_probabilities and self._dialect.extra_body.get("logprobs", True):
            how = "ignores the request for" if self._dialect.asks_for_probabilities else "refuses to give"
            logger.warning("The server %s log-probabilities, so options score 1 or 0.", how)

    def look_for_cap(self, frames: int) -> None:
        """Before calls of up to this many pictures are planned, and if it costs little."""
        self._pictures.look_ahead(
            partial(self._count, self._dialect, lambda _: True, self._replicas[0]), frames
        )

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        return (map if len(requests) == 1 else self._pool.map)(self._complete, requests)

    def ask_replica(self, url: str, requests: Sequence[Request]) -> list[Reply | None]:
        """What one of `ExecutorSettings.replicas` says now, past all caches. None for a call it refuses."""
        replica = next(one for one in self._replicas if one.url == url)

        def ask(request: Request) -> Reply | None:
            try:
                return self._complete(request, replica)
            except RequestRefusedError:
                return None

        return list(self._pool.map(ask, requests))

    def close(self) -> None:
        self._sender.stop = "The executor was closed."
        self._pool.shutdown(wait=False, cancel_futures=True)
        for replica in self._replicas:
            replica.server.close()

    def _learn(self, replica: ServerReplica) -> Dialect | str:
        """Its dialect, or its problem."""
        server, extra_body = replica.server, self._dialect.extra_body
        try:
            dialect, greeting = learn_dialect(partial(self._probe, fails_check, replica), Dialect(extra_body))
        except CallError as fault:
            doubt = " Check executor.extra_body too." if extra_body and fault.is_refusal else ""
            return server.problem(fault) + doubt
        replica.model = greeting.model
        if greeting.lacks_probabilities:
            self.gives_probabilities = False
        count = partial(self._count, dialect, fails_check, replica)
        try:
            self._pictures.check(count, self._usual_frames, greeting.reply.tokens.get("prompt_tokens", 0))
        except CallError as fault:
            if fault.no_access or fault.unavailable:
                return server.problem(fault)
            return (
                f"harness.frames: the server takes one picture but not {self._usual_frames}. "
                f"{server.explain(fault)} Raise its context length, or lower harness.frames."
            )
        return dialect

    def _probe(
        self, hopeless: Hopeless, only: ServerReplica | None, request: Request, dialect: Dialect
    ) -> Completion:
        """Raises CallError."""
        try:
            return self._sender.send(request, dialect, hopeless, only)
        except GaveUpError as failure:
            if not failure.empty:
                raise failure.fault from None
        self._mute = True
        return Completion(Reply("", {}))

    def _count(
        self, dialect: Dialect, hopeless: Hopeless, only: ServerReplica | None, request: Request
    ) -> int:
        """Its prompt tokens, for which no thought need be paid."""
        brief = replace(dialect, room=0)
        tokens = self._probe(hopeless, only, request, brief).reply.tokens
        if not tokens and dialect.room:  # a reply that is cut off may come as an error
            tokens = self._probe(hopeless, only, request, dialect).reply.tokens
        return tokens.get("prompt_tokens", 0)

    def _complete(self, request: Request, only: ServerReplica | None = None) -> Reply:
        self._pictures.admit(request)
        count = partial(self._count, self._dialect, is_final, only)
        try:
            reply = self._persist(request, only)
        except GaveUpError as failure:
            self._pictures.refused(count, request, failure.fault)
            raise failure.refusal(request) from None
        try:
            self._pictures.answered(count, request, reply)
        except CallError as fault:
            if not fault.is_refusal:
                raise InfrastructureError((only or self._replicas[0]).server.diagnose(fault)) from None
        return reply

    def _persist(self, request: Request, only: ServerReplica | None) -> Reply:
        """Raises GaveUpError where the request is at fault."""
        # The server may have come back only just now, so a request gets a second series of tries.
        for _ in range(2):
            try:
                return self._accept(self._sender.send(request, self._dialect, is_final, only))
            except GaveUpError as error:
                failure = error
            self._require_health(only)
        if failure.empty:
            return Reply("", {})
        if failure.fault.no_access:
            raise InfrastructureError(failure.server.diagnose(failure.fault))
        if any(fault.may_be_load for fault in failure.faults):
            return self._complete_alone(request, failure, only)
        raise failure

    def _complete_alone(self, request: Request, failure: GaveUpError, only: ServerReplica | None) -> Reply:
        """Under load a small call gets through where a large one does not, so the other calls pause."""
        size = (len(request.shown), request.max_tokens)
        with self._sender.queue.alone():
            # Else each of a harness's calls in flight would hold up all others for a whole timeout.
            if failure.fault.timed_out and any(size[0] >= a and size[1] >= b for a, b in self._too_slow):
                raise failure
            try:
                return self._accept(
                    self._sender.send(
                        request, self._dialect, lambda faults: not faults[-1].unavailable, only, queue=False
                    )
                )
            except GaveUpError as error:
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
        raise failure

    def _accept(self, completion: Completion) -> Reply:
        """The reply, unless this one or any before it came from another model."""
        self.served_model = self.served_model or completion.model
        if completion.model not in (None, self.served_model):
            self._sender.stop = (
                f"executor.model: the server's replies came from {self.served_model!r}, and now come from "
                f"{completion.model!r}. Scores of two models do not compare. Serve the first one again, or "
                "start anew with a name in executor.model that stands for one model only."
            )
            self._swapped = True
        if self._swapped:
            raise InfrastructureError(self._sender.stop)
        return completion.reply

    def _require_health(self, only: ServerReplica | None) -> None:
        try:
            self._accept(self._sender.send(GREETING, self._dialect, is_final, only))
        except GaveUpError as failure:
            if not (failure.empty and self._mute):
                raise InfrastructureError(failure.server.diagnose(failure.fault)) from None


def _shared(dialects: Sequence[Dialect]) -> Dialect:
    """Raises InputError if replicas differ in more than their log-probabilities."""
    alternatives = min(one.alternatives for one in dialects)
    first, *others = (replace(one, alternatives=alternatives) for one in dialects)
    if other := next((one for one in others if one != first), None):
        raise InputError(
            f"executor.base_url: one replica takes requests with {first.fields(1)}, and another with "
            f"{other.fields(1)}. List only servers with the same model and settings."
        )
    return first
