"""Where a search's time, tokens and dollars go."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, TypeVar, cast

from harness.plugins import is_plugin
from harness.prices import dollars_of
from toolkit.config.settings import Config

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
    proposer_cached_tokens: float = 0  # among its input tokens
    dollars: float | None = None  # for all those tokens; None if that cannot be told


COUNTERS = tuple(field.name for field in fields(Spent)[1:-1])


def pricing(config: Config) -> Callable[[Mapping[str, float]], float | None]:
    """What a search's counters come to in dollars. That needs a price for each model that may be paid."""
    executor, proposer = config.executor.price, config.proposer.price
    is_free = config.proposer.backend == "builtin"

    def dollars(spent: Mapping[str, float]) -> float | None:
        tokens = [spent.get(f"proposer_{kind}_tokens", 0) for kind in ("input", "output", "cached")]
        answering = dollars_of(executor, spent) if executor or not runs_here(config) else 0
        if answering is None or not (executor or proposer) or not (proposer or is_free):
            return None
        return answering + (proposer.of(*tokens) if proposer else 0)

    return dollars


def runs_here(config: Config) -> bool:
    """Whether the executor's weights run on the user's own machine, so that it needs no price."""
    return not (config.executor.traits.is_server or is_plugin(config.executor.backend))


class Meter:
    """Safe to call from any thread."""

    def __init__(
        self,
        executor_tally: Callable[[], Counter[str]],
        started: float,
        before: Mapping[str, float] | None = None,
        dollars: Callable[[Mapping[str, float]], float | None] = lambda _: None,
    ) -> None:
        """`started` is this process's monotonic start on the search; `before`, the totals of earlier ones."""
        self.phases: list[Spent] = []
        self.dollars = dollars  # of the totals, or of a part of them
        self._executor_tally = executor_tally
        self._lock = threading.Lock()
        self._own: Counter[str] = Counter(before)
        self._timers = {object(): ("seconds", started)}  # those that run, so that a kill loses no time
        self._booked: Mapping[str, float] = {}

    def add(self, **amounts: float) -> None:
        with self._lock:
            self._own.update(amounts)

    def totals(self) -> dict[str, float]:
        totals: dict[str, float] = dict.fromkeys(COUNTERS, 0)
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
        gained = {key: now - before.get(key, 0) for key, now in totals.items()}
        self.phases.append(Spent(name, **gained, dollars=self.dollars(gained)))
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
