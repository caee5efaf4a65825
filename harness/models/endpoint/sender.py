"""One call to an endpoint, with its tries on each replica."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from harness.errors import InfrastructureError, RequestRefusedError
from harness.models.endpoint import chat
from harness.models.endpoint.call_queue import CallQueue
from harness.models.endpoint.dialect import Dialect
from harness.models.endpoint.errors import CallError
from harness.models.endpoint.replicas import LoadBalancer, ServerReplica
from harness.models.endpoint.retries import Hopeless, Tries
from harness.models.executor import Reply, Request
from harness.settings import ExecutorSettings

logger = logging.getLogger(__name__)


class GaveUpError(Exception):
    """The tries have ended. `fault` is the last one, which `server` gave; `empty`, that most were empty."""

    def __init__(self, faults: list[CallError], replica: ServerReplica) -> None:
        self.faults, self.fault, self.server = faults, faults[-1], replica.server
        self.empty = 2 * sum(isinstance(fault, chat.EmptyReplyError) for fault in faults) > len(faults)

    def refusal(self, request: Request) -> RequestRefusedError:
        why = f"{self.fault.gist}; frames: {len(request.shown)}"
        return RequestRefusedError(self.server.cause(self.fault), why)


class Sender:
    def __init__(self, settings: ExecutorSettings) -> None:
        self._settings = settings
        self.replicas = LoadBalancer(settings)
        self.queue = CallQueue(settings.concurrency)
        self.stop: str | None = None  # why no further call may be made

    def send(
        self,
        request: Request,
        dialect: Dialect,
        hopeless: Hopeless,
        only: ServerReplica | None,
        *,
        queue: bool = True,
    ) -> chat.Completion:
        """Try each replica, and again after a pause, until the retries end or the faults are hopeless."""
        tried: list[ServerReplica] = []
        key = request.prefix if request.shown else request.prompt
        fields = {"model": self._settings.model, **dialect.fields(request.max_tokens)}
        write = partial(chat.write_body, request, fields)
        max_bytes = chat.response_bytes(request.max_tokens + dialect.reply_room)

        def attempt() -> chat.Completion:
            with self.queue.turn(request, write) if queue else nullcontext(write()) as body:
                if self.stop:
                    raise InfrastructureError(self.stop)
                tried.append(only or self.replicas.choose(key, tried))
                return self._post(tried[-1], body, max_bytes)

        def pause(fault: CallError, retries: int) -> None:
            replica = tried[-1]
            if not only and fault.unreachable and not replica.missed:
                replica.missed = True
                logger.warning("%s It will be tried again.", replica.server.explain(fault))
            replica.server.rate_limiter.pause(fault, retries)

        tries = Tries(self._settings.retries, hopeless, 1 if only else len(self.replicas.all))
        try:
            return tries.run(attempt, pause)
        except CallError as fault:
            if fault.spent or fault.waited_out:
                raise InfrastructureError(tried[-1].server.diagnose(fault)) from None
            raise GaveUpError(tries.faults, tried[-1]) from None

    def _post(self, replica: ServerReplica, body: bytes, max_bytes: int) -> chat.Completion:
        with self.replicas.using(replica):
            try:
                completion = chat.read_completion(replica.server.post(body, max_bytes))
            except CallError as fault:
                if not fault.is_cut_off:
                    raise
                return chat.Completion(Reply("", {}, cut_off=True))
        return replace(completion, model=completion.model and replica.server.quote(completion.model))
