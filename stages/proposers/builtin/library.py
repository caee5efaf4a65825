"""The register of mechanisms. Each is a plain function, copied as source into the harnesses that use it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from harness.answers.prompts import Kind

F = TypeVar("F", bound=Callable[..., Any])
Step = Literal["select", "refine", "note", "render", "read", "review"]
Value = bool | int | float | str


@dataclass(frozen=True, eq=False)
class Mechanism:
    name: str
    step: Step  # its place in a harness, which fixes its signature
    axis: str  # the branch that it belongs in
    settings: Mapping[str, tuple[Value, ...]]  # each keyword's values, the usual one first
    only: tuple[Kind, ...]  # the kinds of question that it is for
    summary: str
    source: str
    needs_probabilities: bool  # whether it does nothing where every score is 1 or 0
    weighing: str | None  # a setting of which the same holds

    def suits(self, kinds: Iterable[Kind]) -> bool:
        return set(kinds) <= set(self.only)


MECHANISMS: dict[str, Mechanism] = {}


def mechanism(
    step: Step,
    axis: str,
    only: tuple[Kind, ...] = get_args(Kind),
    *,
    needs_probabilities: bool = False,
    weighing: str | None = None,
    **settings: tuple[Value, ...],
) -> Callable[[F], F]:
    """Register a function. It may use `ctx` and Python's built-ins, and nothing else of its module."""

    def register(function: F) -> F:
        source = inspect.getsource(function)
        summary = str(inspect.getdoc(function)).partition("\n")[0]
        name = function.__name__
        MECHANISMS[name] = Mechanism(
            name,
            step,
            axis,
            settings,
            only,
            summary,
            source[source.index("def ") :],
            needs_probabilities,
            weighing,
        )
        return function

    return register
