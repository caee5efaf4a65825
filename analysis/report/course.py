"""Plots of the course of a search: its progress, its lineage and its front."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from analysis.records import Entry, SearchRecord
from analysis.report.style import CHAMPION, FAINT, INK, STAGE_COLOURS, STAR, Plot, plot
from analysis.stats.lineage import ancestry
from analysis.stats.ranking import front_of

Point = tuple[float, float]

_SHOWN_PP = 15  # candidates further below the best seed sit on the lower edge


def progress(search: SearchRecord) -> Plot:
    numbers, floor = _numbers(search), _floor(search)

    def place(entry: Entry) -> Point:
        return numbers[entry], max(_seen_score(search, entry), floor)

    def draw(axes: Axes) -> None:
        scored = [entry for entry in numbers if entry.status == "scored"]
        bests = list(accumulate((entry.score for entry in scored), max))
        steps = [*(numbers[entry] for entry in scored), max(numbers.values())]
        axes.step(steps, [*bests, bests[-1]], where="post", color=INK, lw=1, label="best so far")
        _scatter(axes, search, [*search.seeds, *search.evolved], place)
        axes.set(xlabel="Candidate", ylabel="Validation score (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    caption = "Progress by stage."
    if any(entry.status == "stopped" for entry in search.evolved):
        caption += " A hollow mark was stopped early, and stands at its reference's score plus its verdict."
    if any(_seen_score(search, entry) < floor for entry in (*search.seeds, *search.evolved)):
        caption += f" Scores under {floor:.0f}% are drawn at that height."
    return plot("progress", caption, draw)


def lineage(search: SearchRecord) -> Plot:
    members = [entry for entry in search.entries.values() if entry.stage != "baseline"]
    children: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in members:
        children[entry.parent].append(entry)
    places = _tree_layout([entry for entry in children[None] if entry.stage == "seed"], children)
    line = ancestry(search, search.leader)

    def edges(entries: Sequence[Entry]) -> list[list[Point]]:
        pairs = [(places[search.entries[e.parent]], places[e]) for e in entries if e.parent and e in places]
        return [[(x0, y0), (x0, y0 + 0.5), (x1, y0 + 0.5), (x1, y1)] for (x0, y0), (x1, y1) in pairs]

    def draw(axes: Axes) -> None:
        axes.add_collection(LineCollection(edges(members), colors=FAINT, linewidths=0.6, zorder=1))
        axes.add_collection(LineCollection(edges(line), colors=CHAMPION, linewidths=1.5, zorder=2))
        _scatter(
            axes, search, [entry for entry in places if entry.status != "failed"], places.__getitem__, 13
        )
        if failed := [places[entry] for entry in places if entry.status == "failed"]:
            x, y = np.transpose(failed)
            axes.scatter(x, y, marker="x", s=12, color=FAINT, lw=0.8, label="failed")
        axes.set(ylabel="Generation", xticks=[])
        axes.invert_yaxis()
        axes.spines["bottom"].set_visible(False)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))

    return plot(
        "lineage",
        "The lineage. Each candidate hangs from its parent; the heavy line leads to the champion.",
        draw,
    )


def front(search: SearchRecord) -> Plot:
    entries = [entry for entry in search.entries.values() if entry.status == "scored"]
    cheapest, floor = min(entry.frames for entry in entries), _floor(search)

    def draw(axes: Axes) -> None:
        best = front_of(search.contenders)
        corners = [(entry.frames, max(entry.score, floor)) for entry in reversed(best)]
        corners.append((max(entry.frames for entry in entries), best[0].score))
        axes.step(*zip(*corners, strict=True), where="post", color=INK, lw=1, label="front")
        _scatter(axes, search, entries, lambda entry: (entry.frames, max(entry.score, floor)))
        if cheapest > 0 and max(entry.frames for entry in entries) > 6 * cheapest:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set(xlabel="Mean frames a question", ylabel="Validation score (%)")

    caption = (
        "Score against frames, for the fully scored. A baseline is a simple seed at the champion's frames."
    )
    return plot("front", caption, draw)


def _scatter(
    axes: Axes,
    search: SearchRecord,
    entries: Sequence[Entry],
    place: Callable[[Entry], Point],
    size: float = 20,
) -> None:
    for stage, colour in STAGE_COLOURS.items():
        if some := sorted((e for e in entries if e.stage == stage), key=lambda e: e.status != "scored"):
            x, y = np.transpose([place(entry) for entry in some])
            axes.scatter(
                x,
                y,
                s=size,
                marker="s" if stage in ("seed", "baseline") else "o",
                facecolors=[colour if entry.status == "scored" else "white" for entry in some],
                edgecolors=colour,
                linewidths=0.8,
                label=stage,
                zorder=3,
            )
    axes.scatter(*place(search.leader), label="champion" if search.champion_id else "leader", **STAR)


def _numbers(search: SearchRecord) -> dict[Entry, int]:
    """The seeds are all number 0."""
    evolved = [entry for entry in search.entries.values() if entry.reference]
    return dict.fromkeys(search.seeds, 0) | {entry: number for number, entry in enumerate(evolved, 1)}


def _floor(search: SearchRecord) -> float:
    """It binds only where candidates are close enough for a few broken ones to hide their differences."""
    scores = [entry.score for entry in search.contenders]
    return float(min(search.seeds[0].score - _SHOWN_PP, np.quantile(scores, 0.1)))


def _seen_score(search: SearchRecord, entry: Entry) -> float:
    if entry.status == "stopped":
        return search.reference_of(entry).score + search.verdicts[entry].gain_pp
    return entry.score


def _tree_layout(roots: Sequence[Entry], children: dict[str | None, list[Entry]]) -> dict[Entry, Point]:
    """Leaves stand side by side, and a parent over the middle of its children."""
    order, stack = [], [(root, 0) for root in reversed(roots)]
    while stack:
        order.append(stack.pop())
        stack += [(child, order[-1][1] + 1) for child in reversed(children[order[-1][0].run_id])]
    leaves = [entry for entry, _ in order if not children[entry.run_id]]
    across: dict[Entry, float] = {leaf: place for place, leaf in enumerate(leaves)}
    for entry, _ in reversed(order):
        if below := children[entry.run_id]:
            across[entry] = (across[below[0]] + across[below[-1]]) / 2
    return {entry: (across[entry], depth) for entry, depth in order}
