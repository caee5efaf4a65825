"""The slots of a round, and the audit that tells from traces what a proposal really is."""

from dataclasses import dataclass
from typing import Literal

from harness.usage import Usage

SlotKind = Literal["free", "removal", "intensity"]

_INTENSITY_CHANGE = 0.25


@dataclass(frozen=True)
class Slot:
    """A free slot changes a mechanism, not constants alone. A removal takes `family` out of `parent`.
    An intensity change doubles or halves the parent's use of one family."""

    kind: SlotKind = "free"
    parent: str | None = None
    family: str | None = None


def audit(parent: Usage, child: Usage) -> SlotKind:
    """A removal uses a strict subset of its parent's families. An intensity change uses the same
    ones and moves exactly one of their means by 25% or more. Anything else is free."""
    before, after = parent.families, child.families
    if set(after) < set(before):
        return "removal"
    if set(after) == set(before):
        moved = sum(abs(after[name] / before[name] - 1) >= _INTENSITY_CHANGE - 1e-9 for name in before)
        if moved == 1:
            return "intensity"
    return "free"
