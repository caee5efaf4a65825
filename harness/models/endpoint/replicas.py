"""Which of an endpoint's servers gets a call."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from harness.cache import content_key
from harness.models.endpoint.http_client import HttpClient
from harness.settings import ExecutorSettings

_LOAD_BOUND = 1.25  # times the mean; see Mirrokni et al., consistent hashing with bounded loads
_SLACK = 4  # calls; under a light load, any replica is over the mean
_FAULTS_TO_REST = 3
_REST_S = 10


@dataclass(eq=False)
class ServerReplica:
    url: str
    server: HttpClient
    model: str | None = None  # as its replies named it in the first check
    busy: int = 0  # calls in flight
    faults: int = 0  # in a row
    failed_at: float = 0
    missed: bool = False  # whether the user has been told that it is away

    @property
    def down(self) -> bool:
        """One that keeps failing gets a rest, and then one call at a time until it answers."""
        if self.server.rate_limiter.paused:
            return True
        return self.faults >= _FAULTS_TO_REST and (
            self.busy > 0 or time.monotonic() < self.failed_at + _REST_S
        )


class LoadBalancer:
    """Calls with the same key go to the same replica, unless it is down or much busier than the rest."""

    def __init__(self, settings: ExecutorSettings) -> None:
        self.all = [
            ServerReplica(
                url,
                HttpClient(
                    settings.model_copy(update={"base_url": url}), "executor", "images", settings.concurrency
                ),
            )
            for url in settings.replicas
        ]
        self._lock = threading.Lock()

    def choose(self, key: str, tried: Sequence[ServerReplica]) -> ServerReplica:
        """Those that the call has tried least come first. A new replica takes only its own share of keys."""
        up = [replica for replica in self.all if not replica.down] or self.all
        bound = _SLACK + math.ceil(_LOAD_BOUND * sum(replica.busy for replica in up) / len(up))
        # Each replica is tried once before any is tried again, since one that rests may be back.
        return min(
            self.all,
            key=lambda one: (
                one in tried,
                one not in up,
                tried.count(one),
                one.busy >= bound,
                content_key(key, one.url),
            ),
        )

    @contextmanager
    def using(self, replica: ServerReplica) -> Iterator[None]:
        """Count a call against the replica's load, and its outcome towards its health."""
        with self._lock:
            replica.busy += 1
        try:
            yield
            replica.faults, replica.missed = 0, False
        except Exception:
            replica.faults, replica.failed_at = replica.faults + 1, time.monotonic()
            raise
        finally:
            with self._lock:
                replica.busy -= 1
