"""All that is found about one search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from statistics import fmean
from typing import get_args

from analysis.findings import gain
from analysis.findings.figures import NO_CHAMPION, Figures, PooledSearches, figures
from analysis.findings.method import AxisResult, Lattice, lattice, race, warm_up
from analysis.findings.missing import Reasons, need
from analysis.records import Control, Dropped, Reuse, SearchRecord, Unit
from analysis.stats.evidence import VerdictModel
from analysis.stats.intervals import Interval, MissingError
from analysis.stats.quotation import Quotation, quotation_test
from analysis.stats.shares import winner_forecast
from analysis.stats.verdicts import answered, percent
from analysis.stats.warmup import WarmReport

_LOCK_IN = 1.2  # times the default frames
_NO_FORECAST = "it is made when the champion is chosen, and needs two validation videos or groups"


@dataclass(frozen=True)
class SearchFindings:
    run_id: str
    name: str
    state: str
    method: str
    feedback: str
    frame_cap: float | None
    candidates: int
    held_out_questions: int
    unit: Unit  # what intervals are clustered by
    notes: list[str]  # on what limited the search
    dropped: list[Dropped]
    champion: gain.Standing | None  # the validation best so far, until the search has chosen
    best_seed: gain.Standing | None
    beats_majority: bool | None  # whether the champion is clearly above the best constant answer
    over_best_seed: gain.Gain | None
    carried_over: float | None  # that gain on held-out, as a share of the gain on validation
    matched: list[gain.Gain] | None  # over the simple seeds at the champion's frames
    unseen_videos: gain.Rescoring | None
    controls: dict[str, gain.BlindControl | None]
    quotation: Quotation | None
    held_out_reuse: Reuse
    forecast: Interval | None  # the search's own 90% interval for the champion's held-out score
    winner_forecast: float | None  # the same score by the β of the other searches in its group
    chance_true: float | None  # that the champion truly beats the candidate that it was judged against
    frame_lock_in: bool | None
    warm_up: WarmReport | None
    race: list[AxisResult] | None
    lattice: Lattice | None
    figures: Figures
    missing: dict[str, str]


def search_findings(search: SearchRecord, peers: Sequence[SearchRecord], gain_pp: float) -> SearchFindings:
    """`peers` are the other searches of its group."""
    why = Reasons()
    attempt = why.attempt
    over_seed = attempt("over_best_seed", lambda: gain.gain_over(search))
    return SearchFindings(
        run_id=search.run_id,
        name=search.name,
        state=search.state,
        method=search.method,
        feedback=search.feedback,
        frame_cap=search.frame_cap,
        candidates=sum(one.reference is not None for one in search.harnesses.values()),
        held_out_questions=len(search.held_out.texts),
        unit=search.unit,
        notes=list(search.notes),
        dropped=list(search.dropped),
        champion=gain.Standing.of(search.leader) if search.contenders else None,
        best_seed=gain.Standing.of(search.best_seed) if search.seeds else None,
        beats_majority=attempt("beats_majority", lambda: gain.beats_majority(search)),
        over_best_seed=over_seed,
        carried_over=attempt("carried_over", lambda: _carried_over(need(over_seed, NO_CHAMPION))),
        matched=attempt("matched", lambda: gain.matched_gains(search)),
        unseen_videos=attempt("unseen_videos", lambda: gain.unseen_videos(search)),
        controls={
            name: attempt(name, partial(gain.blind_control, search, name)) for name in get_args(Control)
        },
        quotation=attempt("quotation", lambda: _quotation(search)),
        held_out_reuse=search.reuse,
        forecast=attempt("forecast", lambda: need(search.forecast, _NO_FORECAST)),
        winner_forecast=attempt("winner_forecast", lambda: _winner_forecast(search, peers)),
        chance_true=attempt("chance_true", lambda: _chance_true(search)),
        frame_lock_in=attempt("frame_lock_in", lambda: _locked_in(search)),
        warm_up=attempt("warm_up", lambda: warm_up(search)),
        race=attempt("race", lambda: race(search)),
        lattice=attempt("lattice", lambda: lattice(search)),
        figures=figures([search], gain_pp),
        missing=dict(why),
    )


def _carried_over(over_seed: gain.Gain) -> float:
    if over_seed.validation.gain_pp < 1e-9:
        raise MissingError("the champion gained nothing on validation")
    return over_seed.held_out.gain_pp / over_seed.validation.gain_pp


def _quotation(search: SearchRecord) -> Quotation:
    validation, held_out = search.validation, search.held_out
    return quotation_test(
        (one.source for one in search.harnesses.values() if one.reference),
        [*validation.texts, *held_out.texts],
        [True] * len(validation.texts) + [False] * len(held_out.texts),
        [*validation.units, *held_out.units],
    )


def _winner_forecast(search: SearchRecord, peers: Sequence[SearchRecord]) -> float:
    champion = gain.champion_of(search)
    if not peers:
        raise MissingError("it needs the β of other searches by the same method")
    slope = PooledSearches(peers).beta.value
    validation, held_out = PooledSearches([search]).transfer
    if not validation:
        raise MissingError("fewer than two audited candidates are within 10 points of the best seed")
    # The seeds tell how much harder or easier the audit's part is than all of held-out.
    part = answered(*(one.held_out for one in search.audit_sample))
    shift = fmean(percent(seed.held_out) - percent(seed.held_out[part]) for seed in search.seeds)
    mean_held_out = float(held_out[0].table.mean()) + shift
    return winner_forecast(float(validation[0].mean()), mean_held_out, champion.score, slope)


def _chance_true(search: SearchRecord) -> float:
    verdict = need(search.verdicts.get(gain.champion_of(search)), "the champion is a seed")
    if not verdict.footprint:
        raise MissingError("the champion gets the same questions right as its reference")
    return VerdictModel.fit(*PooledSearches([search]).audited_verdicts).chance_true(verdict.gain_pp)


def _locked_in(search: SearchRecord) -> bool:
    """Whether no evolved candidate that led on validation, nor the champion, passed the limit."""
    champion = gain.champion_of(search)
    scored = [one for one in search.evolved if one.status == "scored"]
    bests = accumulate((one.score for one in scored), max, initial=search.best_seed.score)
    leaders = [one for one, best in zip(scored, bests, strict=False) if one.score > best]
    return all(one.frames <= _LOCK_IN * search.default_frames for one in (*leaders, champion))
