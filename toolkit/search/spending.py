"""Where a search's time and tokens go."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, TypeVar, cast

T = TypeVar("T")


@dataclass(frozen=True)
class Spent:
    """One phase of a search."""

    phase: str
    seconds: float = 0
    evaluating_s: float = 0
    proposing_s: float = 0
    tracking_s: float = 0
    calls: float = 0  # to the executor
    paid_calls: float = 0  # those that no cache answered; the next three count their tokens
    prompt_tokens: float = 0
    reused_tokens: float = 0  # of the prompts, from a prefix cache; 0 if a server does not say
    output_tokens: float = 0
    proposer_input_tokens: float = 0
    proposer_output_tokens: float = 0


class Meter:
    """Safe to call from any thread."""

    def __init__(
        self,
        executor_tally: Callable[[], Counter[str]],
        started: float,
        before: Mapping[str, float] | None = None,
    ) -> None:
        """`started` is this process's monotonic start on the search; `before`, the totals of earlier ones."""
        self.phases: list[Spent] = []
        self._executor_tally = executor_tally
        self._lock = threading.Lock()
        self._own: Counter[str] = Counter(before)
        self._timers = {object(): ("seconds", started)}  # those that run, so that a kill loses no time
        self._booked: Mapping[str, float] = {}

    def add(self, **amounts: float) -> None:
        with self._lock:
            self._own.update(amounts)

    def totals(self) -> dict[str, float]:
        totals: dict[str, float] = {field.name: 0 for field in fields(Spent)[1:]}
        tally = self._executor_tally()
        with self._lock:
            running = [(counter, time.monotonic() - since) for counter, since in self._timers.values()]
            for counter, amount in (*self._own.items(), *tally.items(), *running):
                if counter in totals:
                    totals[counter] += amount
        return totals

    def close_phase(self, name: str, totals: Mapping[str, float]) -> Spent:
        """Book what the totals have gained since the last phase closed."""
        before, self._booked = self._booked, totals
        self.phases.append(Spent(name, **{key: now - before.get(key, 0) for key, now in totals.items()}))
        return self.phases[-1]

    @contextmanager
    def timing(self, counter: str) -> Iterator[None]:
        with self._lock:
            self._timers[timer := object()] = counter, time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._own.update({counter: time.monotonic() - self._timers.pop(timer)[1]})

    def timed(self, target: T, counter: str) -> T:
        """The same object, with the time in its methods counted."""
        return cast(T, _Timed(target, self.timing(counter)))


class _Timed:
    def __init__(self, target: object, timing: Callable[[Any], Any]) -> None:
        self._target = target
        self._timing = timing

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        return self._timing(value) if callable(value) else value
