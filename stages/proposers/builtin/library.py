"""The register of mechanisms. Each is a plain function, copied as source into the harnesses that use it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Step = Literal["select", "refine", "note", "render", "read", "review"]
Task = Literal["choice", "grounding"]
Value = bool | int | float | str


@dataclass(frozen=True, eq=False)
class Mechanism:
    name: str
    step: Step  # its place in a harness, which fixes its signature
    axis: str  # the branch that it belongs in
    settings: Mapping[str, tuple[Value, ...]]  # each keyword's values, the usual one first
    only: Task | None  # the one kind of question that it is for
    summary: str
    source: str


MECHANISMS: dict[str, Mechanism] = {}


def mechanism(
    step: Step, axis: str, only: Task | None = None, **settings: tuple[Value, ...]
) -> Callable[[F], F]:
    """Register a function. It may use `ctx` and Python's built-ins, and nothing else of its module."""

    def register(function: F) -> F:
        source = inspect.getsource(function)
        summary = str(inspect.getdoc(function)).partition("\n")[0]
        name = function.__name__
        MECHANISMS[name] = Mechanism(
            name, step, axis, settings, only, summary, source[source.index("def ") :]
        )
        return function

    return register
