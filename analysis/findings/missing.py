"""What cannot be computed is None, with its reason."""

from collections.abc import Callable
from typing import TypeVar

from analysis.stats.intervals import MissingError

T = TypeVar("T")


class Reasons(dict[str, str]):
    """Why each figure that is None is so."""

    def attempt(self, name: str, compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except MissingError as error:
            self[name] = str(error)
            return None


def need(value: T | None, reason: str) -> T:
    if value is None:
        raise MissingError(reason)
    return value
