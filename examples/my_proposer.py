"""A proposer that varies the frames. Set proposer.backend to examples/my_proposer:VaryFrames."""

import random

from harness.seeds import seed_source
from stages.protocols import Charter, Edit, Proposal


class VaryFrames:
    def __init__(self, settings, constraints):
        self.seed = constraints.seed
        self.most = min(constraints.max_frames or 64, constraints.limits.call_frames, 64)

    def propose(self, brief):
        """At most one harness for each slot, as source, with the name of its parent."""
        rng = random.Random(f"{self.seed} {len(brief.archive)}")
        counts = [rng.randint(1, self.most) for _ in brief.slots]
        return [
            Proposal(f"frames_{count}", seed_source("uniform", count), slot.parent or brief.reference.name)
            for count, slot in zip(counts, brief.slots, strict=True)
        ]

    def nominate(self, nomination):
        """A charter for each axis that the race will try."""
        return [Charter(axis, axis.covers, "New.", "Any.", "No gain.", 0) for axis in nomination.templates]

    def distil(self, brief, avoid) -> Edit | None:
        """A branch's mechanism as one edit of the reference. This proposer has none to offer."""
        return None
