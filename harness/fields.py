"""Dataclass fields that follow from a declaration elsewhere."""

from collections.abc import Callable, Iterable
from typing import TypeVar

C = TypeVar("C", bound=type)


def with_fields(names: Iterable[str], annotation: object, default: object) -> Callable[[C], C]:
    """Below `@dataclass`, it adds a field for each of the names that the class does not have."""

    def add(cls: C) -> C:
        for name in names:
            cls.__annotations__.setdefault(name, annotation)
            setattr(cls, name, getattr(cls, name, default))
        return cls

    return add
