"""The evidence that each stage had."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean

from analysis.records import SearchRecord
from analysis.stats.verdicts import power, questions_needed


@dataclass(frozen=True)
class StageFigures:
    stage: str
    candidates: int
    stopped: int
    failed: int
    best_score: float | None
    verdict_noise: float | None  # the mean σ of fully scored candidates that are no clones
    clustered_noise: float | None  # the same, where the questions of a video or group flip together
    evaluations_per_combination: float | None  # of mechanisms or, in the branches, for each axis
    power: float | None
    questions_needed: int | None


def stage_figures(searches: Sequence[SearchRecord], gain_pp: float) -> list[StageFigures]:
    stages = dict.fromkeys(one.stage for search in searches for one in search.harnesses.values())
    return [pooled_stage(stage, searches, gain_pp) for stage in stages if stage != "baseline"]


def pooled_stage(stage: str, searches: Sequence[SearchRecord], gain_pp: float) -> StageFigures:
    """The stage "all" is every stage after the seeds."""
    members = [
        (search, one)
        for search in searches
        for one in search.harnesses.values()
        if one.stage == stage or (stage == "all" and one.reference)
    ]
    statuses = [one.status for _, one in members]
    judged = [(search, one) for search, one in members if one in search.verdicts]
    scored = [
        (search, one) for search, one in judged if one.status == "scored" and search.verdicts[one].footprint
    ]
    sigmas = [search.verdicts[one].stderr_pp for search, one in scored]
    clustered = [(search.clustered_noise(one), len(one.seen)) for search, one in scored]
    # What one question would give, so that searches of different sizes can be pooled.
    singly = [sigma * sqrt(size) for sigma, size in clustered]
    combinations = {(search, one.axis or frozenset(one.mechanisms.split(","))) for search, one in judged}
    repeats = len(judged) / len(combinations) if judged else None
    noise = fmean(sigmas) if sigmas else None
    return StageFigures(
        stage=stage,
        candidates=len(members),
        stopped=statuses.count("stopped"),
        failed=statuses.count("failed"),
        best_score=max((one.score for _, one in members if one.status == "scored"), default=None),
        verdict_noise=noise,
        clustered_noise=fmean(sigma for sigma, _ in clustered) if clustered else None,
        evaluations_per_combination=repeats,
        power=power(gain_pp, repeats, noise) if repeats and noise else None,
        questions_needed=questions_needed(gain_pp, fmean(singly), 1) if noise else None,
    )
