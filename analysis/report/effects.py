"""Plots of what was measured: transfer to held-out, the race, the lattice, and groups of searches."""

from collections.abc import Mapping, Sequence
from itertools import cycle, groupby, product

import numpy as np
from matplotlib.axes import Axes

from analysis.findings.audit import transfer_sample
from analysis.findings.figures import Figures
from analysis.findings.groups import Findings
from analysis.findings.method import AxisResult, Lattice
from analysis.findings.words import span
from analysis.records import SearchRecord
from analysis.report.style import CHAMPION, FAINT, INK, STAGE_COLOURS, Plot, plot
from analysis.stats.race import GATE_PP, GATE_Z

_GROUP_COLOURS = [STAGE_COLOURS[stage] for stage in ("race", "warm", "merge", "compose", "probe", "seed")]


def transfer(groups: Mapping[str, tuple[Sequence[SearchRecord], Figures]]) -> Plot:
    """Every group must have a β."""

    def draw(axes: Axes) -> None:
        for colour, (name, (searches, figures)) in zip(cycle(_GROUP_COLOURS), groups.items(), strict=False):
            validation, samples = transfer_sample(searches)
            held_out = [sample.table.mean(axis=1) for sample in samples]
            x, y = (np.concatenate([row - row.mean() for row in rows]) for rows in (validation, held_out))
            reach = np.array([x.min(), 0, x.max()])
            label = (f"{name}: " if name else "") + f"β = {figures.beta:z.2f}"
            if figures.beta_interval:
                label += f" ({span(figures.beta_interval, 2)})"
                axes.fill_between(
                    reach, *np.outer(figures.beta_interval, reach), color=colour, alpha=0.13, lw=0
                )
            axes.scatter(x, y, s=20 if len(x) < 60 else 9, color=colour, alpha=0.8, lw=0)
            axes.plot(reach, reach * (figures.beta or 0), color=colour, lw=1.4, label=label)
        axes.axline((0, 0), slope=1, color=INK, lw=0.8, ls="--", label="full transfer")
        axes.set(xlabel="Validation, from the search's mean (points)", ylabel="Held-out, likewise (points)")

    caption = (
        "Validation against held-out, for candidates drawn at random, without those over 10 points below the "
        "best seed. The band is the slope's 95% interval."
    )
    return plot("transfer", caption, draw, 3.5)


def race(all_axes: Sequence[AxisResult]) -> Plot:
    ordered = all_axes[::-1]

    def draw(axes: Axes) -> None:
        axes.axvline(0, color=INK, lw=0.8)
        axes.axvline(GATE_PP, color=FAINT, lw=0.8, ls="--", label=f"the gate's {GATE_PP} points")
        for row, axis in enumerate(ordered):
            colour = CHAMPION if axis.admitted else STAGE_COLOURS["race" if axis.raced else "probe"]
            axes.scatter(axis.verdicts, [row + 0.22] * len(axis.verdicts), s=9, color=FAINT, lw=0)
            if axis.effect.effect_pp is not None:
                margin = None if axis.effect.stderr_pp is None else GATE_Z * axis.effect.stderr_pp
                axes.errorbar(
                    axis.effect.effect_pp, row, xerr=margin, fmt="s", color=colour, ms=5, capsize=2.5
                )
        axes.set_yticks(range(len(ordered)), [axis.name for axis in ordered])
        axes.set(xlabel="Verdict against H0 (points)", ylim=(-0.6, len(ordered) - 0.4))
        outcomes = axes.secondary_yaxis("right")
        outcomes.set_yticks(range(len(ordered)), [axis.outcome for axis in ordered])
        outcomes.spines["right"].set_visible(False)
        outcomes.tick_params(length=0)

    caption = (
        f"The race. A square is an axis's effect, ± {GATE_Z} standard errors; the dots are its candidates."
    )
    return plot("race", caption, draw, 1.2 + 0.34 * len(ordered))


def lattice(found: Lattice) -> Plot:
    levels = [list(cells) for _, cells in groupby(["", *found.contrasts], len)]
    places = {
        cell: (len(cell), (len(cells) - 1) / 2 - place)
        for cells in levels
        for place, cell in enumerate(cells)
    }

    def draw(axes: Axes) -> None:
        for lower, upper in product(places, places):
            if set(lower) < set(upper) and len(upper) == len(lower) + 1:
                axes.plot(*zip(places[lower], places[upper], strict=True), color=FAINT, lw=0.9, zorder=1)
        for name, place in places.items():
            cell = found.cells.get(name)
            gain = cell.verdict.gain_pp if cell and cell.verdict else 0
            detail = "not scored" if cell is None else f"{cell.score:.1f}%" + f" ({gain:+z.1f})" * bool(name)
            fill = "#D5EFE6" if gain > 0 else "#FBE3D5" if gain < 0 else "#F1F1F1"
            picked = cell is not None and cell.name == found.gate_pick
            box = {
                "boxstyle": "round,pad=0.45",
                "fc": fill,
                "ec": INK if picked else FAINT,
                "lw": 0.8 + picked,
            }
            axes.text(*place, f"{name or 'H0'}\n{detail}", ha="center", va="center", bbox=box)
        axes.set(xlim=(-0.4, len(levels) - 0.6), ylim=(-1.4, 1.4))
        axes.axis("off")

    edits = ", ".join(f"{letter} is {axis}" for letter, axis in found.edits.items())
    caption = f"The lattice's scores and verdicts against H0: {edits}. The gate picks the heavy frame."
    return plot("lattice", caption, draw, 2.5)


def champions(found: Findings) -> Plot:
    gains = {search.run_id: search.over_best_seed for search in found.searches}

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=FAINT, lw=0.8)
        for column, (group, colour) in enumerate(zip(found.groups, cycle(_GROUP_COLOURS), strict=False)):
            members = [gain for run_id in group.run_ids if (gain := gains[run_id])]
            x = column + 0.6 * ((np.arange(len(members)) + 0.5) / max(len(members), 1) - 0.5)
            before = [one.validation.gain_pp for one in members]
            after = [one.held_out.gain_pp for one in members]
            axes.vlines(x, before, after, color=colour, lw=0.8)
            axes.scatter(x, before, s=26, facecolors="white", edgecolors=colour, zorder=3)
            axes.scatter(x, after, s=26, color=colour, zorder=3)
        axes.set_xticks(
            range(len(found.groups)), [group.name.replace(" on ", "\non ") for group in found.groups]
        )
        axes.set(ylabel="Gain over the best seed (points)", xlim=(-0.6, len(found.groups) - 0.4))

    return plot("champions", "Each search's champion on validation (hollow) and on held-out (filled).", draw)
