"""What the stages before SCALE may still spend."""

from dataclasses import replace

from stages.engine.loop import Search
from stages.plan import MIN_CANDIDATES, Plan

_SCALED_COST = 8  # a candidate of SCALE is expected to cost as much as this many earlier ones


def room_before_scale(search: Search) -> float:
    """How many more candidates the caps pay for, less a reserve for SCALE of at most a third of all."""
    wanted = _SCALED_COST * search.settings.n_scaled
    return search.room(reserve=lambda room: min(wanted, (len(search.evolved) + room) / 3))


def current_plan(search: Search) -> Plan:
    """Under a cap it follows what candidates turn out to cost. MERGE gets whatever the others leave."""
    most = search.settings.candidates - search.settings.n_scaled
    affordable = max(MIN_CANDIDATES, len(search.evolved) + room_before_scale(search))
    plan = Plan.of(int(min(most, search.settings.n_opening, affordable)))
    return replace(plan, merge=plan.merge + most - plan.total)
