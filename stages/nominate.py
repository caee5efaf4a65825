"""NOMINATE: screen the templates by the warm-up's evidence, and have the proposer charter them."""

from analysis.warmup import WarmReport
from harness.errors import ToolkitError
from harness.usage import Usage
from stages.axes import TEMPLATES, Axis, Charter
from stages.loop import Search
from stages.protocols import Nomination
from stages.warm import WarmResult

_MIN_TEMPLATES = 4


def nominate(search: Search, warm: WarmResult) -> list[Charter]:
    templates = screen(warm.report, warm.pool[0].usage)[: search.plan.axes]
    room = int(len(templates) < search.plan.axes)
    written = search.proposer.nominate(Nomination(warm.report, warm.pool, templates, room))
    by_axis = {charter.axis: charter for charter in written}
    if missing := [axis.name for axis in templates if axis not in by_axis]:
        raise ToolkitError(f"The proposer wrote no charter for {', '.join(missing)}.")
    free_form = [charter for charter in written if all(charter.axis.name != axis.name for axis in TEMPLATES)]
    charters = [by_axis[axis] for axis in templates] + free_form[:room]
    dropped = [axis.name for axis in TEMPLATES if axis not in templates]
    search.ledger.report("nominate", {"charters": charters, "dropped": dropped})
    return charters


def screen(report: WarmReport, backbone: Usage) -> list[Axis]:
    """The templates to keep, best supported first, so that a small budget can take the head of the list.

    One is dropped only if H0 uses none of its families and all its ladder effects are negative.
    Having no ladder effect is missing evidence, which drops nothing.
    """

    def support(axis: Axis) -> tuple[bool, float]:
        effects = [rung.gain_pp for family in axis.families for rung in report.families[family].ladder]
        return any(family in backbone.families for family in axis.families), max(effects, default=0)

    ordered = sorted(TEMPLATES, key=support, reverse=True)
    kept = sum(used or effect >= 0 for used, effect in map(support, ordered))
    return ordered[: max(kept, _MIN_TEMPLATES)]
