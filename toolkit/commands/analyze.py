"""`analyze`: noise, power and transfer, recomputed from the per-question tables in MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from analysis.transfer import beta, noise_share
from analysis.verdicts import power, verdict
from harness.errors import InputError
from toolkit.tracking.store import HELD_OUT, TRACES, Tracker

_GAIN_PP = 1.0  # the gain whose chance of detection is reported
_BROKEN_PP = 10  # candidates this far below the best seed say nothing of the noise among the rest

_MISSING = {
    "verdict_noise": "no candidate's answers differ from its reference's",
    "power": "it needs the verdict noise",
    "beta": "it needs three harnesses with held-out scores, and different validation scores",
    "noise_share": "it needs three harnesses within 10 points of the best seed, with different scores",
    "fit_share": "it needs β and the noise share",
    "inflation": "it needs held-out scores of a random sample of candidates, since the front understates it",
    "gap": "the search has not scored a champion on held-out",
}


@dataclass(frozen=True)
class StageFigures:
    stage: str
    candidates: int
    best_score: float | None
    verdict_noise: float | None  # points
    evaluations_per_combination: float | None
    power: float | None


@dataclass(frozen=True)
class AnalyzeResult:
    run_id: str
    questions: int
    verdict_noise: float | None  # points: the mean σ of fully scored candidates that are no clones
    power: float | None  # to detect a gain of one point; an upper bound
    beta: float | None
    beta_harnesses: int  # those with both scores: the seeds and the final front
    noise_share: float | None
    fit_share: float | None
    inflation: float | None
    gap: float | None  # the champion's validation score minus its held-out score
    stages: list[StageFigures]
    missing: dict[str, str]  # why each figure that is None cannot be computed


@dataclass(frozen=True)
class _Tracked:
    tags: dict[str, str]
    scores: list[float]  # in the order of the questions' ids; empty if it failed
    held_out: float | None

    @property
    def score(self) -> float:
        return 100 * fmean(self.scores)


def analyze(run_id: str) -> AnalyzeResult:
    """Analyse a search, finished or not, given its run id or that of any run under it."""
    tracker = Tracker(create=False)
    search = tracker.search_of(tracker.run(run_id))
    if search.data.tags["vh.kind"] != "search":
        raise InputError(f"Run {run_id} is an evaluation, not a search. Give the id that `evolve` printed.")
    runs = {run.info.run_id: _read(tracker, run) for run in tracker.candidates(search)}
    scored = [run for run in runs.values() if run.scores]
    stages = dict.fromkeys(run.tags["vh.stage"] for run in runs.values())
    whole = _stage_figures("all", [run for run in runs.values() if run.tags["vh.stage"] != "seed"], runs)

    both = [(run.score, run.held_out) for run in scored if run.held_out is not None]
    slope = beta([pair[0] for pair in both], [pair[1] for pair in both])
    floor = max((run.score for run in scored if run.tags["vh.stage"] == "seed"), default=0) - _BROKEN_PP
    noise = noise_share([run.scores for run in scored if run.score >= floor])
    champion = runs.get(search.data.tags.get("vh.champion"))
    figures = {
        "verdict_noise": whole.verdict_noise,
        "power": whole.power,
        "beta": slope,
        "noise_share": noise,
        "fit_share": None if slope is None or noise is None else 1 - slope - noise,
        "inflation": None,
        "gap": None if champion is None or champion.held_out is None else champion.score - champion.held_out,
    }
    return AnalyzeResult(
        run_id=search.info.run_id,
        questions=len(scored[0].scores) if scored else 0,
        beta_harnesses=len(both),
        stages=[
            _stage_figures(name, [r for r in runs.values() if r.tags["vh.stage"] == name], runs)
            for name in stages
        ],
        missing={name: _MISSING[name] for name, value in figures.items() if value is None},
        **figures,
    )


def _read(tracker: Tracker, run: Any) -> _Tracked:
    def scores(table: str) -> list[float]:
        return [
            row["score"] for row in sorted(tracker.table(run.info.run_id, table), key=lambda row: row["id"])
        ]

    return _Tracked(
        run.data.tags,
        scores(TRACES) if run.data.tags["vh.status"] == "scored" else [],
        100 * fmean(scores(HELD_OUT)) if "held_out_score" in run.data.metrics else None,
    )


def _stage_figures(stage: str, members: Sequence[_Tracked], runs: dict[str, _Tracked]) -> StageFigures:
    scored = [run for run in members if run.scores]
    judged = [run for run in scored if run.tags.get("vh.reference") in runs]
    verdicts = [verdict(runs[run.tags["vh.reference"]].scores, run.scores) for run in judged]
    sigmas = [one.stderr_pp for one in verdicts if one.footprint]
    combinations = {(run.tags.get("vh.axis") or run.tags.get("vh.mechanisms")) for run in judged}
    repeats = len(judged) / len(combinations) if judged else None
    noise = fmean(sigmas) if sigmas else None
    chance = power(_GAIN_PP, repeats, noise) if repeats and noise else None
    return StageFigures(
        stage, len(members), max((run.score for run in scored), default=None), noise, repeats, chance
    )
