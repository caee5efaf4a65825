"""How all calls to one server slow down together when it limits their rate."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Condition
from time import monotonic

from harness.errors import InfrastructureError
from harness.models.endpoint.errors import LONGEST_LIMIT_S, CallError

FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S, _LONGEST_RETRY_AFTER_S = 8, 120  # between the tries of one call
_LONGEST_SHARED_PAUSE_S = 30  # under a rate limit, unless the server asks for more
_TRUSTED_PAUSES = 4  # in a row; after them, a very short Retry-After no longer sets the pace
_GROWTH = 0.25  # further calls in flight for each reply
_TELL_EVERY_S = 300


class RateLimiter:
    """A rate limit pauses every call and halves the number in flight, which then grows with each reply."""

    def __init__(self, tell: Callable[[CallError], None]) -> None:
        self._tell = tell
        self._changed = Condition()
        self._closed = False
        self._in_flight = 0
        self.allowed = math.inf
        self._paused_until = -math.inf
        self._slowdowns = 0
        self._pauses = 0  # since the last reply
        self._limited_since = math.inf
        self._told_at = -math.inf

    @property
    def paused(self) -> bool:
        return monotonic() < self._paused_until

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until a call may go, and learn from how it ends."""
        with self._changed:
            while not self._closed:
                left_s = self._paused_until - monotonic()
                if left_s <= 0 and self._in_flight + 1 <= self.allowed:
                    break
                self._changed.wait(left_s if left_s > 0 else None)
            if self._closed:
                raise InfrastructureError("The connection to the server was closed.")
            self._in_flight += 1
            slowdowns = self._slowdowns
        try:
            yield
        except CallError as fault:
            if fault.rate_limited and self._slow_down(fault, slowdowns):
                self._tell(fault)
            raise
        else:
            with self._changed:
                self._pauses, self._limited_since = 0, math.inf
                self.allowed += _GROWTH
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def pause(self, fault: CallError, retries: int) -> None:
        """Hold up one call that failed in another way, before its next try."""
        asked_s = fault.retry_after_s
        pause_s = _doubled(retries, _LONGEST_PAUSE_S) if asked_s is None else asked_s
        until = monotonic() + min(pause_s, _LONGEST_RETRY_AFTER_S)
        with self._changed:
            while not self._closed and (left_s := until - monotonic()) > 0:
                self._changed.wait(left_s)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _slow_down(self, fault: CallError, slowdowns: int) -> bool:
        """Whether it is time to tell the user."""
        with self._changed:
            now, pause_s = monotonic(), fault.retry_after_s or 0
            self._limited_since = min(self._limited_since, now)
            if now - self._limited_since >= LONGEST_LIMIT_S:
                fault.rate_limited, fault.waited_out, fault.final = False, True, True
                return False
            if slowdowns == self._slowdowns:  # calls that were in flight together count once
                if not pause_s or self._pauses >= _TRUSTED_PAUSES:
                    pause_s = max(pause_s, _doubled(self._pauses, _LONGEST_SHARED_PAUSE_S))
                self.allowed = max(1, min(self.allowed, self._in_flight) / 2)
                self._slowdowns += 1
                self._pauses += 1
            self._paused_until = max(self._paused_until, now + pause_s)
            if is_due := now - self._told_at >= _TELL_EVERY_S:
                self._told_at = now
            return is_due


def _doubled(times: int, longest_s: float) -> float:
    return min(FIRST_PAUSE_S * 2.0 ** min(times, 20), longest_s) * random.uniform(0.75, 1)
