"""When a call may go to an endpoint."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from cachetools import LRUCache

from harness.models.executor import Request

_PREFIXES = 1024  # more than a server's cache is likely to hold
_LONGEST_WAIT_S = 30  # the first call may hang


class CallQueue:
    """Bounds the calls in flight, and lets the first call on some pictures go ahead of the others."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._slots = threading.Semaphore(concurrency)
        # A few bodies are ready for the next free slot. More would only take memory.
        self._bodies = threading.Semaphore(concurrency + concurrency // 4)
        self._entrance = threading.Lock()
        self._lock = threading.Lock()
        self._firsts: LRUCache[str, threading.Event] = LRUCache(_PREFIXES)

    @contextmanager
    def turn(self, request: Request, write: Callable[[], bytes]) -> Iterator[bytes]:
        """The request's body, once it may be sent."""
        with self._behind_first(request.prefix) if request.shown else nullcontext(), self._bodies:
            body = write()
            with self._hold(1):
                yield body

    def alone(self) -> AbstractContextManager[object]:
        """Wait until no call is in flight, and let none begin."""
        return self._hold(self._concurrency)

    def _hold(self, count: int) -> ExitStack:
        with self._entrance, ExitStack() as held:
            for _ in range(count):
                held.enter_context(self._slots)
            return held.pop_all()

    @contextmanager
    def _behind_first(self, prefix: str) -> Iterator[None]:
        """Wait until the first call on these pictures is back, so that the server has their prefix."""
        with self._lock:
            first = self._firsts.setdefault(prefix, ours := threading.Event())
        if first is not ours:
            first.wait(_LONGEST_WAIT_S)
        try:
            yield
        finally:
            ours.set()
