"""Which replica of the local model serves a call."""

import threading

from cachetools import LRUCache

from harness.models.executor import Request

_ROUTES = 4096


class Router:
    """Calls that begin with the same picture, as all that share a prefix do, go to the same replica.

    Any other call goes to the replica with the fewest pictures to read.
    """

    def __init__(self, n_replicas: int) -> None:
        self._lock = threading.Lock()
        self._loads = [0] * n_replicas
        self._routes: LRUCache[str, int] = LRUCache(_ROUTES)

    def assign(self, request: Request) -> int:
        with self._lock:
            number = self._loads.index(min(self._loads))
            if request.shown:
                number = self._routes.setdefault(request.shown[0][1].digest, number)
            self._loads[number] += 1 + len(request.shown)
            return number

    def finish(self, number: int, request: Request) -> None:
        with self._lock:
            self._loads[number] -= 1 + len(request.shown)
