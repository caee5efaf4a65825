"""The order of harnesses, and their front of score against cost."""

from collections.abc import Iterable
from typing import Protocol, TypeVar


class Scored(Protocol):
    @property
    def score(self) -> float: ...

    @property
    def frames(self) -> float: ...


S = TypeVar("S", bound=Scored)


def best_first(harnesses: Iterable[S]) -> list[S]:
    """A tie goes to fewer frames, then to the earlier."""
    return sorted(harnesses, key=lambda harness: (-round(harness.score, 9), harness.frames))


def front_of(harnesses: Iterable[S]) -> list[S]:
    """Those that nothing matches or beats at the same cost or less, best first."""
    front: list[S] = []
    for harness in best_first(harnesses):
        if not front or harness.frames < front[-1].frames:
            front.append(harness)
    return front
