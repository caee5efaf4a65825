"""The axes that branches evolve along, and the test that each edit on an axis must pass."""

from dataclasses import dataclass
from typing import Literal

from harness.usage import Usage

FRAME_CHANGE = 0.2  # mean frames count as changed from this share on


@dataclass(frozen=True)
class Axis:
    name: str
    covers: str
    families: tuple[str, ...]  # those that it is about; none if it is about every harness
    also: tuple[str, ...] = ()  # those that an edit may take up or drop along the way
    frames: Literal["keep", "change"] = "keep"
    needs_family: bool = True  # false where plain code, which no counter sees, can make the edit

    def objection(self, backbone: Usage, candidate: Usage) -> str | None:
        """Why a candidate with these mean counters is off this axis; None if it is on it."""
        shift = abs(candidate.frames - backbone.frames)
        changed = shift > 0 and shift >= FRAME_CHANGE * backbone.frames - 1e-9
        if changed != (self.frames == "change"):
            rule = "must" if self.frames == "change" else "must not"
            return (
                f"its mean frames are {candidate.frames:.1f} and the backbone's {backbone.frames:.1f}: "
                f"they {rule} differ by {FRAME_CHANGE:.0%} or more"
            )
        if outside := (set(backbone.families) ^ set(candidate.families)) - {*self.families, *self.also}:
            return f"it takes up or drops {', '.join(sorted(outside))}, which the charter does not cover"
        if self.needs_family and not {*backbone.families, *candidate.families} & set(self.families):
            return f"it uses none of {', '.join(self.families)}"
        return None


@dataclass(frozen=True)
class Charter:
    """All that a branch learns of the warm-up, beside its copy of the pool."""

    axis: Axis
    mechanism: str
    rationale: str
    first_edit: str
    refutation: str
    predicted_pp: float


FRAME_BUDGET = Axis(
    "frame_budget", "how many frames are shown", (), ("retrieve", "multiturn"), "change", needs_family=False
)
TEMPLATES = (
    Axis("retrieval", "which frames are shown", ("retrieve",), ("analyze",), needs_family=False),
    FRAME_BUDGET,
    Axis("read_schedule", "how the same frames are spread over passes", ("multiturn",)),
    Axis("multi_role", "which roles read and judge", ("roles",), ("multiturn",)),
    Axis("pixels", "what is detected, cropped, magnified or tiled", ("perceive", "render")),
    Axis("derived_state", "signals and notes drawn from the clip", ("analyze", "memory"), ("multiturn",)),
)
