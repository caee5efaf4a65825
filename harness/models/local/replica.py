"""One copy of the local model, on one device, with the thread that steps it."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import torch

from harness.models.executor import Request
from harness.models.local.budget import MemoryBudget
from harness.models.local.features import Features
from harness.models.local.pool import block_keys
from harness.models.local.scheduler import Generation, Scheduler
from harness.models.local.vlm import CLOSED, VLM, too_long
from harness.models.weights import MODEL_THREAD


class Replica(Protocol):
    def prepare(self, request: Request) -> Any:
        """A call for `submit`, whose `reply` is a future."""

    def submit(self, calls: Sequence[Any], /) -> None: ...

    def close(self) -> Future[None]: ...


def thread_for(device: torch.device) -> ThreadPoolExecutor:
    """A GPU gets a thread of its own, which ends when its replica is collected."""
    if device.type != "cuda":
        return MODEL_THREAD
    return ThreadPoolExecutor(1, str(device), torch.cuda.set_device, (device,))


class ModelReplica:
    def __init__(self, vlm: VLM, features: Features, budget: MemoryBudget) -> None:
        self._vlm = vlm
        self._features = features
        self._budget = budget
        self._scheduler = Scheduler(vlm, features, budget)
        self._stepping = False
        self._closed = False
        self._thread = thread_for(vlm.device)

    def prepare(self, request: Request) -> Generation:
        """All that the caller's thread can do for a request."""
        prompt, room = self._vlm.tokenize(request), self._budget.pool_tokens
        if prompt.size > room:
            where = f"the memory of {self._vlm.device}, which holds {room:,}"
            raise too_long(len(prompt.places), prompt.size, where)
        material = self._features.gather([picture for _, picture in request.shown])
        return Generation(prompt, material, block_keys(prompt.marks()) if self._budget.cache_tokens else [])

    def submit(self, generations: Sequence[Generation]) -> None:
        self._thread.submit(self._enqueue, generations)

    def close(self) -> Future[None]:
        self._closed = self._vlm.closed = True
        return self._thread.submit(self._scheduler.abort, CLOSED)

    def _enqueue(self, generations: Sequence[Generation]) -> None:
        for generation in generations:
            self._scheduler.add(generation)
        if self._closed:
            self._scheduler.abort(CLOSED)
        elif not self._stepping:
            self._stepping = True
            self._thread.submit(self._step)

    def _step(self) -> None:
        # Each step is a task of its own, so new requests and other models get their turn in between.
        self._stepping = not self._closed and self._scheduler.busy
        if self._stepping:
            self._scheduler.step()
            self._thread.submit(self._step)
