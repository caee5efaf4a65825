"""The order of harnesses, and their front of score against cost."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar


class Scored(Protocol):
    @property
    def score(self) -> float: ...


S = TypeVar("S", bound=Scored)


def best_first(harnesses: Iterable[S], cost: Callable[[S], float]) -> list[S]:
    """A tie goes to the cheaper, then to the earlier."""
    return sorted(harnesses, key=lambda harness: (-round(harness.score, 9), cost(harness)))


def front_of(harnesses: Iterable[S], cost: Callable[[S], float]) -> list[S]:
    """Those that nothing matches or beats at the same cost or less, best first."""
    front: list[S] = []
    for harness in best_first(harnesses, cost):
        if not front or cost(harness) < cost(front[-1]):
            front.append(harness)
    return front
