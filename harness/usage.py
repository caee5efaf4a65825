"""What one question cost. The counters are all that a blindfolded proposer learns of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from harness.context import PRIMITIVES
from harness.fields import with_fields

DECLARED_FAMILIES = {family.name: family for one in PRIMITIVES.values() for family in one.families}
FAMILIES = tuple(DECLARED_FAMILIES)  # in the order of `ctx`

if TYPE_CHECKING:
    Family = str
else:
    Family = Literal[FAMILIES]


@dataclass(frozen=True, slots=True)
class Exchange:
    """One call to the executor. Unlike the counters it holds content."""

    shown: Sequence[str]  # the pictures' labels, such as "<12.5 seconds>"
    prompt: str
    reply: str
    jpegs: Sequence[bytes] = ()  # the pictures themselves, only where they were asked for


@dataclass(frozen=True, slots=True)
class Tokens:
    """What the executor read and wrote for a question, cached or not, or the means over many.

    They are no counters, since they tell the length of a question.
    """

    input: float = 0
    output: float = 0

    @property
    def total(self) -> float:
        return self.input + self.output


@dataclass
@with_fields(FAMILIES, float, 0)
class Usage:
    """Counters of one question, or their means over many. After these four, each family has one.

    Evenly spaced frames and a single pass belong to no family: they are the floor that each
    family is measured from.
    """

    frames: float = 0  # pictures shown, over all executor calls
    calls: float = 0
    tool_calls: float = 0
    memory_chars: float = 0

    if TYPE_CHECKING:

        def __init__(self, *counters: float, **named: float) -> None: ...
        def __getattr__(self, family: str) -> float: ...

    @classmethod
    def mean(cls, usages: Sequence["Usage"]) -> "Usage":
        """Each counter averaged over the questions."""
        return cls(*(fmean(getattr(usage, field.name) for usage in usages) for field in fields(cls)))

    @property
    def families(self) -> dict[str, float]:
        """The families in use, with their counters."""
        return {name: amount for name in FAMILIES if (amount := getattr(self, name)) > 0}
