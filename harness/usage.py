"""What one question cost. The counters are all that a blindfolded proposer learns of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Literal, get_args

Family = Literal["retrieve", "multiturn", "roles", "perceive", "render", "analyze", "memory"]
FAMILIES: tuple[Family, ...] = get_args(Family)


@dataclass(frozen=True, slots=True)
class Exchange:
    """One call to the executor. Unlike the counters it holds content."""

    shown: Sequence[str]  # the pictures' labels, such as "<12.5 seconds>"
    prompt: str
    reply: str
    jpegs: Sequence[bytes] = ()  # the pictures themselves, only where they were asked for


@dataclass
class Usage:
    """Counters of one question, or their means over many. The last seven are the families.

    Evenly spaced frames and a single pass belong to no family: they are the floor that each
    family is measured from.
    """

    frames: float = 0  # pictures shown, over all executor calls
    calls: float = 0
    tool_calls: float = 0
    memory_chars: float = 0
    retrieve: float = 0  # frames retrieved
    multiturn: float = 0  # executor calls outside a role, after the first
    roles: float = 0  # executor calls in a role
    perceive: float = 0  # frames searched by the detector
    render: float = 0  # pictures drawn
    analyze: float = 0  # signals computed
    memory: float = 0  # notes written

    @classmethod
    def mean(cls, usages: Sequence["Usage"]) -> "Usage":
        """Each counter averaged over the questions."""
        return cls(*(fmean(getattr(usage, field.name) for usage in usages) for field in fields(cls)))

    @property
    def families(self) -> dict[str, float]:
        """The families in use, with their counters."""
        return {name: amount for name in FAMILIES if (amount := getattr(self, name)) > 0}
