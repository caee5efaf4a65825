"""PROBE and RACE: try every axis a little, and the better half at length, deciding from their studies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from analysis.stats.race import AxisEffect, axis_effect, probe_survivors
from stages.engine.loop import Search
from stages.srsi.branch import Branch, evolve_branches
from stages.srsi.schedule import current_plan, room_before_scale


@dataclass(frozen=True)
class Finisher:
    branch: Branch
    effect: AxisEffect
    flagged: bool  # its effect is then not credited to the axis

    @property
    def admitted(self) -> bool:
        return self.effect.status == "admitted" and not self.flagged


def probe(search: Search, branches: Sequence[Branch]) -> list[Branch]:
    """The branches that go on."""
    evolve_branches(search, branches, "probe", current_plan(search).probe_each)
    verdicts = {branch.name: branch.credited()[0] for branch in branches}
    survivors = probe_survivors(verdicts)
    search.ledger.report("probe", {"verdicts": verdicts, "survivors": survivors})
    return [branch for branch in branches if branch.name in survivors]


def race(search: Search, branches: Sequence[Branch]) -> list[Finisher]:
    """The axes to compose: admitted ones first, then by effect."""
    evolve_branches(search, branches, "race", current_plan(search).race_each)
    finishers = [
        Finisher(branch, axis_effect(*branch.credited(), search.settings.seed), branch.flagged())
        for branch in branches
    ]
    finishers.sort(key=_rank, reverse=True)
    composed = finishers[: current_plan(search).composed]
    while composed and 2 ** len(composed) - 1 > room_before_scale(search):
        composed.pop()
    axes = {
        f.branch.name: {"effect": f.effect, "flagged": f.flagged, "admitted": f.admitted} for f in finishers
    }
    search.ledger.report("race", {"axes": axes, "composed": [finisher.branch.name for finisher in composed]})
    return composed


def _rank(finisher: Finisher) -> tuple[bool, float]:
    effect = finisher.effect.effect_pp
    return finisher.admitted, -math.inf if effect is None or finisher.flagged else effect
