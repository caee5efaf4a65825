"""NOMINATE: screen the templates by the warm-up's evidence, and have the proposer charter them."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from analysis.stats.warmup import WarmReport
from harness.usage import Usage
from stages.axes import FRAME_BUDGET, TEMPLATES, Axis, Charter
from stages.engine.loop import Search
from stages.protocols import Nomination
from stages.srsi.schedule import current_plan
from stages.srsi.warm import WarmResult

logger = logging.getLogger(__name__)

_MIN_TEMPLATES = 4


def nominate(search: Search, warm: WarmResult) -> list[Charter]:
    settings, most = search.settings, current_plan(search).axes
    in_space = [
        axis for axis in TEMPLATES if not axis.families or set(axis.families) & set(settings.families)
    ]
    if settings.n_scaled and len(in_space) > 1:  # SCALE runs that axis
        in_space.remove(FRAME_BUDGET)
    screened = screen(in_space, warm.report, warm.pool[0].usage)[:most]
    if settings.axes == "fixed":
        templates = screened
        free_form = int(len(templates) < most)
    else:
        templates = [given.axis() for given in settings.given_axes or ()]
        free_form = 0 if templates else most
    written = search.proposer.nominate(Nomination(warm.report, warm.pool, templates, free_form))
    by_name = {charter.axis.name: charter for charter in written}
    # A template's test is ours, whatever the proposer wrote beside it.
    charters = [
        replace(by_name.pop(axis.name), axis=axis) if axis.name in by_name else _plain(axis)
        for axis in templates
    ]
    charters += list(by_name.values())[:free_form]
    if not charters:
        charters = [_plain(axis) for axis in screened]
    dropped = [axis.name for axis in TEMPLATES if all(axis != charter.axis for charter in charters)]
    search.ledger.report("nominate", {"charters": charters, "dropped": dropped})
    return charters


def _plain(axis: Axis) -> Charter:
    """A charter is only advice, and the lack of one should not cost the warm-up."""
    logger.warning("The proposer wrote no charter for %s, so its branch starts from a plain one.", axis.name)
    return Charter(
        axis,
        mechanism=axis.covers,
        rationale="No charter was written for this axis.",
        first_edit="The smallest edit of the backbone that passes the axis's test.",
        refutation="Its candidates score no better than the backbone on average.",
        predicted_pp=0,
    )


def screen(templates: Sequence[Axis], report: WarmReport, backbone: Usage) -> list[Axis]:
    """The templates to keep, best supported first, so that a small budget can take the head of the list.

    One is dropped only if H0 uses none of its families and all its ladder effects are negative.
    Having no ladder effect is missing evidence, which drops nothing.
    """

    def support(axis: Axis) -> tuple[bool, float, bool]:
        effects = [rung.gain_pp for family in axis.families for rung in report.families[family].ladder]
        used = not axis.families or any(family in backbone.families for family in axis.families)
        return used, max(effects, default=0), bool(effects)

    ordered = sorted(templates, key=support, reverse=True)
    kept = sum(used or effect >= 0 for used, effect, _ in map(support, ordered))
    return ordered[: max(kept, _MIN_TEMPLATES)]
