"""A cap on dollars. The most that a call can cost is charged before it is sent, and corrected afterwards."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.errors import ToolkitError
from harness.sandbox.host import HarnessError

# Both are shares of the cap, and together they are the most that a kill can cost.
_IN_FLIGHT = 0.05
_SAVED_AHEAD = 0.002


class CapReachedError(ToolkitError):
    """A call was not made, since it might have passed the cap. That is nobody's fault, and no score."""

    def __init__(self) -> None:
        super().__init__("search.dollars does not pay for the next call. Raise it.")


class UnpaidError(HarnessError):
    """Stands for the answer to a question that the cap cut short, until those in flight have ended."""


class Bill:
    """Safe to call from any thread."""

    def __init__(self, cap: float, total: float = 0) -> None:
        self.cap = cap
        self.total = total  # never below what the servers charge, the calls in flight included
        self.kept = 0.0  # for later, so that no call may use it now
        self._in_flight: list[float] = []
        self._changed = threading.Condition()
        self._save: Callable[[float], None] = lambda _: None
        self._saved = total

    @property
    def room(self) -> float:
        return self.cap - self.kept - self.total

    def save_with(self, save: Callable[[float], None]) -> None:
        """`save` gets the total now, and from now on a figure that stays ahead of it."""
        with self._changed:
            self._save, self._saved = save, self.total
            save(self.total)

    def charge(self, dollars: float) -> None:
        """Raises CapReachedError instead, if there is no room for it."""
        with self._changed:
            if dollars > self.room:
                raise CapReachedError
            self.correct(dollars)

    def correct(self, difference: float) -> None:
        """Add what has been spent beyond a charge, or take off what has not."""
        with self._changed:
            if (total := self.total + difference) > self._saved and self.cap < math.inf:
                self._save(ahead := total + _SAVED_AHEAD * self.cap)
                self._saved = ahead
            self.total = total

    @contextmanager
    def calling(self, most: float) -> Iterator[None]:
        """Charge for a call. While others are in flight it waits for room, since they will cost less."""
        with self._changed:
            while self._in_flight and most > min(self.room, _IN_FLIGHT * self.cap - sum(self._in_flight)):
                self._changed.wait()
            self.charge(most)
            self._in_flight.append(most)
        try:
            yield
        finally:
            with self._changed:
                self._in_flight.remove(most)
                self._changed.notify_all()
