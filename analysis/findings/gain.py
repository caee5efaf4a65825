"""The champion's gain, and the checks that can explain it away: frames, seen videos, and the text alone."""

from dataclasses import dataclass

import numpy as np

from analysis.findings.figures import NO_CHAMPION, NO_MAJORITY
from analysis.findings.missing import need
from analysis.records import Control, Entry, SearchRecord, answered, percent
from analysis.stats.intervals import MissingError
from analysis.stats.verdicts import Flips, PairedGain, flips, mean_interval, score_interval


@dataclass(frozen=True)
class Standing:
    name: str
    run_id: str
    mean_frames: float
    validation: float
    held_out: float | None
    unreadable_share: float  # on validation

    @classmethod
    def of(cls, entry: Entry) -> "Standing":
        return cls(
            entry.name, entry.run_id, entry.frames, entry.score, entry.held_out_score, entry.unreadable_share
        )


@dataclass(frozen=True)
class Comparison:
    """The champion against another harness."""

    against: Standing
    validation: PairedGain
    held_out: PairedGain


@dataclass(frozen=True)
class Gain(Comparison):
    held_out_flips: Flips


@dataclass(frozen=True)
class Rescoring:
    """The champion and the best seed on some of the held-out questions, or under a control."""

    questions: int
    champion: float
    best_seed: float
    gain: PairedGain


@dataclass(frozen=True)
class Blind(Rescoring):
    needs_video: PairedGain  # the gain on the same questions with their videos, less the gain without
    shortcut: bool  # whether it has a gain, and beats the seed by more than luck without the video too


def finalists(search: SearchRecord) -> tuple[Entry, Entry]:
    """The champion and the best seed."""
    return need(search.champion, NO_CHAMPION), search.seeds[0]


def gain_over(search: SearchRecord, rival: Entry) -> Gain:
    champion = finalists(search)[0]
    return Gain(
        Standing.of(rival),
        search.validation.gain(rival.validation, champion.validation),
        search.held_out.gain(rival.held_out, champion.held_out),
        flips(rival.held_out, champion.held_out, search.held_out.units.tolist()),
    )


def beats_majority(search: SearchRecord) -> bool:
    """Whether the champion's whole 95% interval on held-out lies above the best constant answer's score."""
    champion, floor = finalists(search)[0], need(search.held_out.majority, NO_MAJORITY)
    interval = score_interval(champion.held_out, search.held_out.units.tolist())
    return interval is not None and interval[0] > floor


def matched_gains(search: SearchRecord) -> list[Gain]:
    """Over the simple seeds at the champion's frames."""
    need(search.champion, NO_CHAMPION)
    return [gain_over(search, search.entries[run_id]) for run_id in search.matched]


def unseen_videos(search: SearchRecord) -> Rescoring:
    """On the held-out questions whose video, with its copies and its group, has no validation question."""
    champion, seed = finalists(search)
    if not (unseen := ~np.isin(search.held_out.units, search.validation.units)).any():
        raise MissingError(f"every held-out {search.unit} has a validation question too")
    gain = search.held_out.gain(seed.held_out, champion.held_out, unseen)
    return Rescoring(
        int(unseen.sum()), percent(champion.held_out[unseen]), percent(seed.held_out[unseen]), gain
    )


def blind_control(search: SearchRecord, control: Control) -> Blind:
    champion, seed = finalists(search)
    if control not in champion.controls or control not in seed.controls:
        if search.state == "running":
            raise MissingError("the control is scored when the search ends")
        if search.audited and search.state == "finished":
            raise MissingError(
                "it needs two held-out videos of different groups, and the executor to the end"
            )
        raise MissingError("the search did not score this control")
    ours, theirs = champion.controls[control], seed.controls[control]
    gain = search.held_out.gain(theirs, ours)
    has_gain = percent(champion.held_out) > percent(seed.held_out)
    # A difference of two gains may pass 100 points, where a gain's own interval ends.
    rest = champion.held_out - seed.held_out - (ours - theirs)
    asked = answered(rest)
    return Blind(
        questions=int(answered(ours, theirs).sum()),
        champion=percent(ours),
        best_seed=percent(theirs),
        gain=gain,
        needs_video=PairedGain(
            percent(rest), mean_interval(rest[asked], search.held_out.units[asked].tolist())
        ),
        shortcut=has_gain and gain.interval is not None and gain.interval[0] > 0,
    )


def best_under(search: SearchRecord, frames: float) -> Entry:
    """The validation best under a cap on mean frames, with held-out answers."""
    best = next((entry for entry in search.contenders if entry.frames <= frames + 1e-9), None)
    if best is None:
        raise MissingError(f"a search has no harness of at most {frames:.1f} frames")
    if not answered(best.held_out).any():
        raise MissingError(f"a search's best harness of at most {frames:.1f} frames has no held-out score")
    return best
