"""SRSI's own decisions, recomputed: the warm-up report, the race and the lattice."""

from dataclasses import dataclass

import numpy as np

from analysis.records import HarnessRecord, SearchRecord
from analysis.stats.intervals import Interval, MissingError, video_codes
from analysis.stats.lattice import (
    Interaction,
    cells_of,
    factorial_contrast,
    gate_pick,
    interaction,
    interaction_terms,
)
from analysis.stats.race import AxisEffect, axis_effect
from analysis.stats.stopping import full_gains, outlook
from analysis.stats.verdicts import PairedGain, Verdict, answered, mean_interval
from analysis.stats.warmup import Observation, WarmReport, warm_report


@dataclass(frozen=True)
class AxisResult:
    name: str
    raced: bool  # or only probed
    verdicts: list[float]  # against H0, of the candidates that passed the axis's test
    effect: AxisEffect
    flagged: bool  # most of its new code lies outside its charter
    admitted: bool

    @property
    def outcome(self) -> str:
        return "only probed" if not self.raced else "off its charter" if self.flagged else self.effect.status


@dataclass(frozen=True)
class Cell:
    name: str
    score: float
    verdict: Verdict | None  # against H0; None for H0 itself


@dataclass(frozen=True)
class Lattice:
    edits: dict[str, str]  # the axis behind each letter
    cells: dict[str, Cell]  # H0 is ""
    main_effects: dict[str, PairedGain | None]  # None if a cell is missing
    contrasts: dict[str, float | None]  # the averaged factorial contrasts, main effects included
    interactions: dict[str, Interaction | None]
    interaction_intervals: dict[str, Interval | None]  # 95%, clustered
    gate_pick: str


def warm_up(search: SearchRecord) -> WarmReport:
    if not (warmed := _members(search, "warm")):
        raise MissingError(_not_reached(search, "warm-up"))
    seeds = [one for one in search.harnesses.values() if one in search.seeds]
    return warm_report([_observe(search, one) for one in (*seeds, *warmed)], search.families)


def race(search: SearchRecord) -> list[AxisResult]:
    if not (members := _members(search, "probe", "race")):
        raise MissingError(_not_reached(search, "branches"))
    raced = {one.axis for one in search.harnesses.values() if one.stage == "race"}
    axes = []
    for name in dict.fromkeys(str(one.axis) for one in members):
        credited = [one for one in members if one.axis == name and not one.off_axis]
        verdicts = full_gains(
            [search.verdicts[one].gain_pp for one in credited],
            [_stopped_error_pp(search, one) for one in credited],
        )
        effect = axis_effect(verdicts, [one.parent for one in credited], search.seed)
        flagged = name in search.flagged_axes
        admitted = name in raced and effect.status == "admitted" and not flagged
        axes.append(AxisResult(name, name in raced, verdicts, effect, flagged, admitted))
    return sorted(axes, key=lambda axis: (not axis.raced, not axis.verdicts, -(axis.effect.effect_pp or 0)))


def lattice(search: SearchRecord) -> Lattice:
    built = {one.name: one for one in _members(search, "compose")}
    if not (cells := {cell: built[name] for cell, name in search.cells.items() if name in built}):
        raise MissingError("no cell could be scored" if search.edits else _not_reached(search, "lattice"))
    cells = {"": search.reference_of(next(iter(cells.values()))), **cells}
    letters, admitted = "".join(search.edits), {axis.name for axis in race(search) if axis.admitted}
    percents = {cell: one.score for cell, one in cells.items()}
    scores = {cell: one.validation for cell, one in cells.items()}

    def main_effect(letter: str) -> PairedGain | None:
        if len(cells) < 2 ** len(letters):
            return None
        without, with_it = (
            np.mean([row for cell, row in scores.items() if (letter in cell) == present], axis=0)
            for present in (False, True)
        )
        return search.validation.gain(without, with_it)

    def interval(named: str) -> Interval | None:
        terms = interaction_terms(scores, named)
        return None if terms is None else mean_interval(terms, search.validation.units.tolist())

    several = [named for named in cells_of(letters) if len(named) > 1]
    gated = "".join(letter for letter, axis in search.edits.items() if axis in admitted)
    return Lattice(
        edits=dict(search.edits),
        cells={
            cell: Cell(one.name, one.score, search.verdicts[one] if cell else None)
            for cell, one in cells.items()
        },
        main_effects={letter: main_effect(letter) for letter in letters},
        contrasts={named: factorial_contrast(percents, letters, named) for named in cells_of(letters)[1:]},
        interactions={named: interaction(scores, named) for named in several},
        interaction_intervals={named: interval(named) for named in several},
        gate_pick=cells[gate_pick({cell: (one.score, one.cost) for cell, one in cells.items()}, gated)].name,
    )


def _members(search: SearchRecord, *stages: str) -> list[HarnessRecord]:
    return [one for one in search.evolved if one.stage in stages]


def _stopped_error_pp(search: SearchRecord, harness: HarnessRecord) -> float:
    """The error of a stopped candidate's gain, as the stages took it."""
    if harness.status != "stopped":
        return 0
    asked = answered(harness.seen)
    order = np.argsort(~asked, kind="stable")
    videos = video_codes(search.validation.units.tolist())[order]
    return outlook(search.reference_of(harness).seen[order], harness.seen[asked], videos.tolist()).stderr_pp


def _not_reached(search: SearchRecord, part: str) -> str:
    return (
        f"BRSI has no {part}" if search.method == "brsi" else f"the search has scored nothing of the {part}"
    )


def _observe(search: SearchRecord, harness: HarnessRecord) -> Observation:
    return Observation(
        name=harness.name,
        scores=harness.seen,
        usage=harness.families,
        mean_frames=harness.frames,
        reference=search.reference_of(harness).name if harness.reference else None,
        removal_from=search.harnesses[str(harness.parent)].name if harness.slot == "removal" else None,
        doubt_pp=_stopped_error_pp(search, harness),
    )
