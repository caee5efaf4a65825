"""Plots of the course of a search: its progress, its lineage and its front."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from analysis.records import COST_UNIT, HarnessRecord, SearchRecord
from analysis.report.style import CHAMPION, FAINT, INK, STAGE_COLOURS, STAR, Plot, plot
from analysis.stats.ranking import front_of

Point = tuple[float, float]

_SHOWN_PP = 15  # candidates further below the best seed sit on the lower edge


def progress(search: SearchRecord) -> Plot:
    numbers, floor = _numbers(search), _floor(search)

    def place(harness: HarnessRecord) -> Point:
        return numbers[harness], max(_seen_score(search, harness), floor)

    def draw(axes: Axes) -> None:
        scored = [one for one in numbers if one.status == "scored"]
        bests = list(accumulate((one.score for one in scored), max))
        steps = [*(numbers[one] for one in scored), max(numbers.values())]
        axes.step(steps, [*bests, bests[-1]], where="post", color=INK, lw=1, label="best so far")
        _scatter(axes, search, [*search.seeds, *search.evolved], place)
        axes.set(xlabel="Candidate", ylabel="Validation score (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    caption = "Progress by stage."
    if any(one.status == "stopped" for one in search.evolved):
        caption += " A hollow mark was stopped early, and stands at its reference's score plus its verdict."
    if any(_seen_score(search, one) < floor for one in (*search.seeds, *search.evolved)):
        caption += f" Scores under {floor:.0f}% are drawn at that height."
    return plot("progress", caption, draw)


def lineage(search: SearchRecord) -> Plot:
    members = [one for one in search.harnesses.values() if one.stage != "baseline"]
    children: dict[str | None, list[HarnessRecord]] = defaultdict(list)
    for harness in members:
        children[harness.parent].append(harness)
    places = _tree_layout([one for one in children[None] if one.stage == "seed"], children)
    line = search.ancestry(search.leader)

    def edges(harnesses: Sequence[HarnessRecord]) -> list[list[Point]]:
        pairs = [
            (places[search.harnesses[one.parent]], places[one])
            for one in harnesses
            if one.parent and one in places
        ]
        return [[(x0, y0), (x0, y0 + 0.5), (x1, y0 + 0.5), (x1, y1)] for (x0, y0), (x1, y1) in pairs]

    def draw(axes: Axes) -> None:
        axes.add_collection(LineCollection(edges(members), colors=FAINT, linewidths=0.6, zorder=1))
        axes.add_collection(LineCollection(edges(line), colors=CHAMPION, linewidths=1.5, zorder=2))
        _scatter(axes, search, [one for one in places if one.status != "failed"], places.__getitem__, 13)
        if failed := [places[one] for one in places if one.status == "failed"]:
            x, y = np.transpose(failed)
            axes.scatter(x, y, marker="x", s=12, color=FAINT, lw=0.8, label="failed")
        axes.set(ylabel="Generation", xticks=[])
        axes.invert_yaxis()
        axes.spines["bottom"].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))

    caption = "The lineage. Each candidate hangs from its parent; the heavy line leads to the champion."
    return plot("lineage", caption, draw)


def front(search: SearchRecord) -> Plot:
    harnesses = [one for one in search.harnesses.values() if one.status == "scored"]
    costs, floor = [one.cost for one in harnesses], _floor(search)

    def place(harness: HarnessRecord) -> Point:
        return harness.cost, max(harness.score, floor)

    def draw(axes: Axes) -> None:
        best = front_of(search.contenders, lambda harness: harness.cost)
        corners = [*map(place, reversed(best)), (max(costs), best[0].score)]
        axes.step(*zip(*corners, strict=True), where="post", color=INK, lw=1, label="front")
        _scatter(axes, search, harnesses, place)
        if min(costs) > 0 and max(costs) > 6 * min(costs):
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set(xlabel=f"Mean {COST_UNIT} a question", ylabel="Validation score (%)")

    baselines = f"A baseline is a simple seed at the champion's {COST_UNIT}."
    return plot("front", f"Score against {COST_UNIT}, for the fully scored. {baselines}", draw)


def _scatter(
    axes: Axes,
    search: SearchRecord,
    harnesses: Sequence[HarnessRecord],
    place: Callable[[HarnessRecord], Point],
    size: float = 20,
) -> None:
    for stage, colour in STAGE_COLOURS.items():
        if some := sorted(
            (one for one in harnesses if one.stage == stage), key=lambda one: one.status != "scored"
        ):
            x, y = np.transpose([place(one) for one in some])
            axes.scatter(
                x,
                y,
                s=size,
                marker="s" if stage in ("seed", "baseline") else "o",
                facecolors=[colour if one.status == "scored" else "white" for one in some],
                edgecolors=colour,
                linewidths=0.8,
                label=stage,
                zorder=3,
            )
    axes.scatter(*place(search.leader), label="champion" if search.champion_id else "leader", **STAR)


def _numbers(search: SearchRecord) -> dict[HarnessRecord, int]:
    """The seeds are all number 0."""
    evolved = [one for one in search.harnesses.values() if one.reference]
    return dict.fromkeys(search.seeds, 0) | {one: number for number, one in enumerate(evolved, 1)}


def _floor(search: SearchRecord) -> float:
    """It binds only where candidates are close enough for a few broken ones to hide their differences."""
    scores = [one.score for one in search.contenders]
    return float(min(search.best_seed.score - _SHOWN_PP, np.quantile(scores, 0.1)))


def _seen_score(search: SearchRecord, harness: HarnessRecord) -> float:
    if harness.status == "stopped":
        return search.reference_of(harness).score + search.verdicts[harness].gain_pp
    return harness.score


def _tree_layout(
    roots: Sequence[HarnessRecord], children: dict[str | None, list[HarnessRecord]]
) -> dict[HarnessRecord, Point]:
    """Leaves stand side by side, and a parent over the middle of its children."""
    order, stack = [], [(root, 0) for root in reversed(roots)]
    while stack:
        order.append(stack.pop())
        stack += [(child, order[-1][1] + 1) for child in reversed(children[order[-1][0].run_id])]
    leaves = [one for one, _ in order if not children[one.run_id]]
    across: dict[HarnessRecord, float] = {leaf: place for place, leaf in enumerate(leaves)}
    for harness, _ in reversed(order):
        if below := children[harness.run_id]:
            across[harness] = (across[below[0]] + across[below[-1]]) / 2
    return {one: (across[one], depth) for one, depth in order}
