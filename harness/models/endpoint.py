"""The `openai` executor: vLLM, SGLang or any other compatible server, in one replica or several."""

import logging
import random
import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from PIL import Image

from harness.cache import content_key
from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models import chat
from harness.models.executor import Reply, Request
from harness.models.replicas import Replica, Replicas
from harness.models.traffic import Traffic
from harness.models.transport import CallError, NoResponseError
from harness.settings import ExecutorSettings
from harness.video.picture import Picture

_KNOWN_GOOD = Request((("", Picture.of(Image.new("RGB", (64, 64), "red"))),), "Name the colour.", 4)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _LONGEST_RETRY_AFTER_S = 0.5, 8, 120
_TRIES_TO_CONNECT = 3  # in the first check, where a wrong address should show at once

logger = logging.getLogger(__name__)


class _GaveUpError(Exception):
    """The tries have ended. `fault` is the last one, which `server` gave; `empty`, that most were empty."""

    def __init__(self, faults: list[CallError], replica: Replica) -> None:
        self.faults, self.fault, self.server = faults, faults[-1], replica.server
        self.empty = 2 * sum(isinstance(fault, chat.EmptyReplyError) for fault in faults) > len(faults)


class EndpointExecutor:
    """Retries what may pass, and tells a request's own faults from the server's."""

    def __init__(self, settings: ExecutorSettings, usual_frames: int = 1) -> None:
        self._settings = settings
        self._usual_frames = usual_frames
        self._replicas = Replicas(settings)
        self._traffic = Traffic(settings.concurrency)
        self._pool = ThreadPoolExecutor(settings.concurrency, "endpoint")
        self._closed = threading.Event()
        self._wants_logprobs = True
        self._mute = False  # whether even the call that is known to be good gets an empty reply
        self._too_slow: list[tuple[int, int]] = []  # pictures and tokens of calls that timed out alone
        # A server does not say which weights it runs: unless the user does, replies serve this run alone.
        self._revision = settings.revision or uuid.uuid4().hex

    @property
    def identity(self) -> str:
        # The first replica names the service: two servers may give one name to different weights.
        return content_key(
            self._settings.replicas[0], self._settings.model, self._revision, self._wants_logprobs
        )

    def check(self) -> None:
        """Learn whether every replica gives log-probabilities, and takes as many pictures as a seed shows."""
        if problems := list(filter(None, self._pool.map(self._problem, self._replicas.all))):
            raise InputError(*problems)
        if not self._wants_logprobs:
            logger.warning("The server refuses to give log-probabilities, so options score 1 or 0.")

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        return (map if len(requests) == 1 else self._pool.map)(self._complete, requests)

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        for replica in self._replicas.all:
            replica.server.close()

    def _problem(self, replica: Replica) -> str | None:
        try:
            try:
                self._greet(replica, 1)
            except _GaveUpError as failure:
                if failure.fault.status_code not in (400, 403, 422, 500, 501):
                    raise
                self._wants_logprobs = False
                self._greet(replica, 1)
        except _GaveUpError as failure:
            return f"executor.base_url: {failure.server.diagnose(failure.fault)}"
        try:
            self._greet(replica, self._usual_frames)
        except _GaveUpError as failure:
            return (
                f"harness.frames: the server takes one picture but not {self._usual_frames}. "
                f"{failure.server.explain(failure.fault)} "
                "Raise its limit (in vLLM, --limit-mm-per-prompt), or lower harness.frames."
            )
        return None

    def _greet(self, replica: Replica, pictures: int) -> None:
        def hopeless(faults: list[CallError]) -> bool:
            return _final(faults) or sum(map(_unreachable, faults)) >= _TRIES_TO_CONNECT

        try:
            self._send(replace(_KNOWN_GOOD, shown=_KNOWN_GOOD.shown * pictures), hopeless, only=replica)
        except _GaveUpError as failure:
            if not failure.empty:
                raise
            self._mute = True

    def _complete(self, request: Request) -> Reply:
        # The server may have come back only just now, so a request gets a second series of tries.
        for _ in range(2):
            try:
                return self._send(request, _final)
            except _GaveUpError as error:
                failure = error
            self._require_health()
        if failure.empty:
            return Reply("", {})
        if any(fault.may_be_load for fault in failure.faults):
            return self._complete_alone(request, failure)
        raise _refusal(request, failure)

    def _complete_alone(self, request: Request, failure: _GaveUpError) -> Reply:
        """Under load a small call gets through where a large one does not, so the other calls pause."""
        size = (len(request.shown), request.max_tokens)
        with self._traffic.alone():
            # Else each of a harness's calls in flight would hold up all others for a whole timeout.
            if failure.fault.timed_out and any(size[0] >= a and size[1] >= b for a, b in self._too_slow):
                raise _refusal(request, failure)
            try:
                return self._send(request, lambda faults: not faults[-1].unavailable, queue=False)
            except _GaveUpError as error:
                failure = error
            if failure.fault.timed_out:
                self._too_slow.append(size)
        if all(fault.unavailable for fault in failure.faults):
            raise InfrastructureError(
                f"{failure.server.explain(failure.fault)} Try again later, or lower executor.concurrency."
            )
        self._require_health()
        raise _refusal(request, failure)

    def _require_health(self) -> None:
        try:
            self._send(_KNOWN_GOOD, _final)
        except _GaveUpError as failure:
            if not (failure.empty and self._mute):
                raise InfrastructureError(failure.server.diagnose(failure.fault)) from None

    def _send(
        self,
        request: Request,
        hopeless: Callable[[list[CallError]], bool],
        *,
        only: Replica | None = None,
        queue: bool = True,
    ) -> Reply:
        """Try each replica, and again after a pause, until the retries end or the faults are hopeless."""
        faults: list[CallError] = []
        tried: list[Replica] = []
        others = 0 if only else len(self._replicas.all) - 1
        key = request.prefix if request.shown else request.prompt
        write = partial(chat.write_body, request, self._settings.model, self._wants_logprobs)
        while True:
            with self._traffic.turn(request, write) if queue else nullcontext(write()) as body:
                if self._closed.is_set():
                    raise InfrastructureError("The executor was closed.")
                tried.append(replica := only or self._replicas.choose(key, tried))
                try:
                    with self._replicas.using(replica):
                        return chat.read_reply(replica.server.post(body))
                except CallError as fault:
                    faults.append(fault)
            if (retries := len(faults) - 1 - others) >= 0:
                if retries >= self._settings.retries or hopeless(faults):
                    raise _GaveUpError(faults, replica)
                if not only and _unreachable(faults[-1]) and not replica.missed:
                    replica.missed = True
                    logger.warning("%s It will be tried again.", replica.server.explain(faults[-1]))
                self._closed.wait(_pause_s(faults[-1], retries))


def _final(faults: list[CallError]) -> bool:
    return faults[-1].final


def _unreachable(fault: CallError) -> bool:
    return isinstance(fault, NoResponseError) and fault.unavailable


def _refusal(request: Request, failure: _GaveUpError) -> RequestRefusedError:
    why = f"{failure.fault.gist}; frames: {len(request.shown)}"
    return RequestRefusedError(failure.server.cause(failure.fault), why)


def _pause_s(fault: CallError, retries: int) -> float:
    if fault.retry_after_s is not None:
        return min(fault.retry_after_s, _LONGEST_RETRY_AFTER_S)
    return min(_FIRST_PAUSE_S * 2.0 ** min(retries, 10), _LONGEST_PAUSE_S) * random.uniform(0.75, 1)
