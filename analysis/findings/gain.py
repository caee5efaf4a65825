"""The champion's gain, and the checks that can explain it away: cost, seen videos, and the text alone."""

from dataclasses import dataclass, field

import numpy as np

from analysis.findings.figures import NO_CHAMPION, NO_MAJORITY
from analysis.findings.missing import need
from analysis.records import COST_METRIC, COST_UNIT, Control, HarnessRecord, SearchRecord, SplitRecord
from analysis.stats.intervals import Array, MissingError
from analysis.stats.verdicts import Flips, PairedGain, answered, flips, mean_interval, percent, score_interval


@dataclass(frozen=True)
class Standing:
    """A harness's scores, in percent, and what a question costs it."""

    name: str
    run_id: str
    validation: float
    held_out: float | None
    mean_frames: float
    unreadable_share: float  # on validation
    mean_tokens: float | None = field(default=None, kw_only=True)  # read and written, cached or not
    mean_dollars: float | None = field(default=None, kw_only=True)  # for those tokens

    @staticmethod
    def of(one: HarnessRecord) -> "Standing":
        figures = one.score, one.held_out_score, one.frames, one.unreadable_share
        return Standing(one.name, one.run_id, *figures, mean_tokens=one.tokens, mean_dollars=one.dollars)

    @property
    def cost(self) -> float:
        return float(getattr(self, COST_METRIC))


@dataclass(frozen=True)
class Comparison:
    """The champion's gain over another harness."""

    against: Standing
    validation: PairedGain
    held_out: PairedGain

    @staticmethod
    def of(
        champion: HarnessRecord, rival: HarnessRecord, validation: SplitRecord, held_out: SplitRecord
    ) -> "Comparison":
        return Comparison(
            Standing.of(rival),
            validation.gain(rival.validation, champion.validation),
            held_out.gain(rival.held_out, champion.held_out),
        )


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
class BlindControl(Rescoring):
    needs_video: PairedGain  # the gain on the same questions with their videos, less the gain without
    shortcut: bool  # whether it has a gain, and beats the seed by more than luck without the video too


def champion_of(search: SearchRecord) -> HarnessRecord:
    return need(search.champion, NO_CHAMPION)


def gain_over(search: SearchRecord, rival_id: str | None = None) -> Gain:
    """The champion's, over the harness with that run id or else over the best seed."""
    champion = champion_of(search)
    rival = search.harnesses[rival_id] if rival_id else search.best_seed
    return Gain(
        **vars(Comparison.of(champion, rival, search.validation, search.held_out)),
        held_out_flips=flips(rival.held_out, champion.held_out, search.held_out.units.tolist()),
    )


def beats_majority(search: SearchRecord) -> bool:
    """Whether the champion's whole 95% interval on held-out lies above the best constant answer's score."""
    champion, floor = champion_of(search), need(search.held_out.majority, NO_MAJORITY)
    interval = score_interval(champion.held_out, search.held_out.units.tolist())
    return interval is not None and interval[0] > floor


def matched_gains(search: SearchRecord) -> list[Gain]:
    """Over the simple seeds at the champion's frames."""
    need(search.champion, NO_CHAMPION)
    return [gain_over(search, run_id) for run_id in search.matched]


def unseen_videos(search: SearchRecord) -> Rescoring:
    """On the held-out questions whose video, with its copies and its group, has no validation question."""
    champion, seed = champion_of(search), search.best_seed
    if not (unseen := ~np.isin(search.held_out.units, search.validation.units)).any():
        raise MissingError(f"every held-out {search.unit} has a validation question too")
    return _rescoring(search, *(np.where(unseen, one.held_out, np.nan) for one in (champion, seed)))


def blind_control(search: SearchRecord, control: Control) -> BlindControl:
    champion, seed = champion_of(search), search.best_seed
    if control not in champion.controls or control not in seed.controls:
        if search.state == "running":
            raise MissingError("the control is scored when the search ends")
        if search.audited and search.state == "finished":
            raise MissingError(
                "it needs two held-out videos of different groups, and the executor to the end"
            )
        raise MissingError("the search did not score this control")
    ours, theirs = champion.controls[control], seed.controls[control]
    blind = _rescoring(search, ours, theirs)
    has_gain = percent(champion.held_out) > percent(seed.held_out)
    # A difference of two gains may pass 100 points, where a gain's own interval ends.
    rest = champion.held_out - seed.held_out - (ours - theirs)
    asked = answered(rest)
    needs_video = PairedGain(percent(rest), mean_interval(rest[asked], search.held_out.units[asked].tolist()))
    survives = blind.gain.interval is not None and blind.gain.interval[0] > 0
    return BlindControl(**vars(blind), needs_video=needs_video, shortcut=has_gain and survives)


def _rescoring(search: SearchRecord, champion: Array, seed: Array) -> Rescoring:
    n_both = int(answered(champion, seed).sum())
    return Rescoring(n_both, percent(champion), percent(seed), search.held_out.gain(seed, champion))


def best_under(search: SearchRecord, cost: float) -> HarnessRecord:
    """The validation best of those that cost no more, with held-out answers."""
    best = next((one for one in search.contenders if one.cost <= cost + 1e-9), None)
    if best is None:
        raise MissingError(f"a search has no harness of at most {cost:.1f} {COST_UNIT}")
    if not answered(best.held_out).any():
        raise MissingError(f"a search's best harness of at most {cost:.1f} {COST_UNIT} has no held-out score")
    return best
