"""Noise, transfer and the worth of a verdict, for one search or pooled over several."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from statistics import fmean

import numpy as np

from analysis.findings import audit
from analysis.findings.missing import Reasons, need
from analysis.findings.stages import StageFigures, pooled_stage, stage_figures
from analysis.records import SearchRecord, SplitRecord
from analysis.stats import evidence, shares
from analysis.stats.intervals import Array, Estimate, Interval, MissingError, Sample, pooled_mean
from analysis.stats.verdicts import detectable_gain, paired_gain, verdict_noise

NO_CHAMPION = "no champion has been scored on held-out"
NO_MAJORITY = "the search did not track it, and only its own scorer can mark a constant answer"
_NO_NOISE = "no fully scored candidate's answers differ from its reference's"
_NO_GAP_INTERVAL = "it needs two held-out videos or groups"
_NO_INTERVAL = "it needs two held-out videos or groups, and audited candidates whose answers on them differ"


@dataclass(frozen=True)
class Figures:
    """Scores are in percent, differences in points, and shares from 0 to 1. Intervals are 95%."""

    questions: int  # on validation; the mean, for several searches
    majority: float | None  # the score of the best constant answer on held-out; likewise
    majority_validation: float | None
    gain: float  # the true gain that `power`, `questions_needed` and `lost_direction` are about
    verdict_noise: float | None  # the paper's, which takes questions as independent
    clustered_noise: float | None  # behind `questions_needed` and `detectable_gain`
    power: float | None
    questions_needed: int | None
    detectable_gain: float | None
    beta: float | None
    beta_interval: Interval | None  # for the candidates of these searches
    beta_bootstrap: Interval | None  # for further searches like them
    beta_harnesses: int
    noise_share: float | None
    fit_share: float | None
    gap: float | None
    gap_interval: Interval | None
    leaked_information: float | None  # nats
    inflation: float | None
    inflation_interval: Interval | None
    reliability: float | None
    reliability_interval: Interval | None
    fix_share: float | None
    winners_continued: float | None
    losers_continued: float | None
    false_losers: float | None
    lost_direction: float | None
    stages: list[StageFigures]
    missing: dict[str, str]  # why each figure that is None cannot be computed


def figures(searches: Sequence[SearchRecord], gain_pp: float) -> Figures:
    pool, why = PooledSearches(searches), Reasons()
    whole = pooled_stage("all", searches, gain_pp)

    def noise() -> float:
        return need(whole.verdict_noise, _NO_NOISE)

    def clustered() -> float:
        return need(whole.clustered_noise, _NO_NOISE)

    def majority(sides: Iterable[SplitRecord]) -> float:
        return fmean([need(side.majority, NO_MAJORITY) for side in sides])

    def lost_direction() -> float:
        return evidence.lost_direction(gain_pp, noise(), pool.inflation.value, pool.continued(winners=False))

    attempt = why.attempt
    return Figures(
        questions=pool.n_questions,
        majority=attempt("majority", lambda: majority(one.held_out for one in searches)),
        majority_validation=attempt("majority_validation", lambda: majority(s.validation for s in searches)),
        gain=gain_pp,
        verdict_noise=attempt("verdict_noise", noise),
        clustered_noise=attempt("clustered_noise", clustered),
        power=attempt("power", lambda: need(whole.power, _NO_NOISE)),
        questions_needed=attempt("questions_needed", lambda: need(whole.questions_needed, _NO_NOISE)),
        detectable_gain=attempt("detectable_gain", lambda: detectable_gain(clustered())),
        beta=(beta := attempt("beta", lambda: pool.beta.value)),
        beta_interval=attempt("beta_interval", lambda: need(pool.beta.interval, _NO_INTERVAL)),
        beta_bootstrap=attempt("beta_bootstrap", lambda: shares.beta_bootstrap(*pool.transfer)),
        beta_harnesses=0 if beta is None else sum(map(len, pool.transfer[0])),
        noise_share=attempt("noise_share", lambda: pool.noise_share),
        fit_share=attempt("fit_share", lambda: 1 - pool.beta.value - pool.noise_share),
        gap=attempt("gap", lambda: pool.gap.value),
        gap_interval=attempt("gap_interval", lambda: need(pool.gap.interval, _NO_GAP_INTERVAL)),
        leaked_information=attempt("leaked_information", pool.leaked_information),
        inflation=attempt("inflation", lambda: pool.inflation.value),
        inflation_interval=attempt("inflation_interval", lambda: need(pool.inflation.interval, _NO_INTERVAL)),
        reliability=attempt("reliability", lambda: pool.reliability.value),
        reliability_interval=attempt(
            "reliability_interval", lambda: need(pool.reliability.interval, _NO_INTERVAL)
        ),
        fix_share=attempt("fix_share", pool.fix_share),
        winners_continued=attempt("winners_continued", lambda: pool.continued(winners=True)),
        losers_continued=attempt("losers_continued", lambda: pool.continued(winners=False)),
        false_losers=attempt("false_losers", lambda: evidence.false_losers(*pool.audited_verdicts)),
        lost_direction=attempt("lost_direction", lost_direction),
        stages=stage_figures(searches, gain_pp),
        missing=dict(why),
    )


def mean_of_searches(samples: Sequence[Sample]) -> Estimate:
    """Of one row of points for each search. One search gets the interval that every paired gain has."""
    if len(samples) > 1:
        return pooled_mean(samples)
    (row,), videos = samples[0].table, samples[0].videos
    gain = paired_gain(np.zeros(len(row)), row / 100, videos)
    return Estimate(gain.gain_pp, gain.interval)


def _kept_whole(search: SearchRecord) -> Sequence[Hashable]:
    """Validation is halved as the data was split: by unit, or by question if a unit is on both sides."""
    units: list[str] = search.validation.units.tolist()
    return units if set(units).isdisjoint(search.held_out.units) else range(len(units))


class PooledSearches:
    """Searches taken together. Each figure raises MissingError if it cannot be computed."""

    def __init__(self, searches: Sequence[SearchRecord]) -> None:
        self._searches = searches
        self.n_questions = round(fmean(len(search.validation.texts) for search in searches))

    @cached_property
    def transfer(self) -> tuple[list[Array], list[Sample]]:
        return audit.transfer_sample(self._searches)

    @cached_property
    def beta(self) -> Estimate:
        return shares.beta(*self.transfer)

    @cached_property
    def noise_share(self) -> float:
        tables, counts = [], []
        for search in self._searches:
            weights = audit.population(search)
            kept = [one for one in weights if audit.is_unbroken(search, one)]
            tables.append(np.array([one.validation for one in kept]))
            counts.append(np.array([weights[one] for one in kept]))
        return shares.noise_share(tables, counts, videos=list(map(_kept_whole, self._searches)))

    @cached_property
    def gap(self) -> Estimate:
        ended = [(search, search.champion) for search in self._searches if search.champion]
        samples = [
            Sample(best.score - 100 * best.held_out[None], search.held_out.units.tolist())
            for search, best in need(ended or None, NO_CHAMPION)
        ]
        return mean_of_searches(samples)

    def leaked_information(self) -> float:
        """The seeds never saw validation, so their gap is the splits' own difference."""
        gap = self.gap.value
        seeds = [seed for search in self._searches if search.champion for seed in search.seeds]
        seeds_gaps = [seed.score - seed.held_out_score for seed in seeds if seed.held_out_score is not None]
        return shares.leaked_information(gap - fmean(seeds_gaps), self.n_questions)

    @cached_property
    def inflation(self) -> Estimate:
        return pooled_mean(
            [
                Sample(sample.table - table.mean(axis=1, keepdims=True), sample.videos, sample.fraction)
                for table, sample in zip(*self._verdict_sample, strict=True)
            ]
        )

    @cached_property
    def audited_verdicts(self) -> tuple[Array, Array]:
        """On validation and on held-out."""
        tables, samples = self._verdict_sample
        return (
            np.concatenate([table.mean(axis=1) for table in tables]),
            np.concatenate([sample.table.mean(axis=1) for sample in samples]),
        )

    @cached_property
    def reliability(self) -> Estimate:
        """τ² is the slope of held-out on validation verdicts times the latter's variance, and at least 0."""
        tables, samples = self._verdict_sample
        verdicts = [table.mean(axis=1) for table in tables]
        slope = shares.beta(verdicts, samples)
        variance = sum(len(some) * some.var() for some in verdicts) / sum(len(some) - 1 for some in verdicts)
        noise = fmean(
            verdict_noise(int(np.count_nonzero(row)), len(row)) for table in tables for row in table
        )

        def share(slope: float) -> float:
            return evidence.reliability(sqrt(max(slope, 0) * variance), noise)

        return Estimate(
            share(slope.value), slope.interval and (share(slope.interval[0]), share(slope.interval[1]))
        )

    def fix_share(self) -> float:
        rows = [
            (audit.differences(search.reference_of(one).validation, one.validation), weight)
            for search in self._searches
            for one, weight in audit.population(search).items()
        ]
        return evidence.fix_share([row for row, _ in rows], [weight for _, weight in rows])

    def continued(self, *, winners: bool) -> float:
        """The share of the candidates that beat their reference, or of the rest, that got a child.

        A stopped candidate beat nothing, even if a cap stopped it while it was ahead.
        """
        parents = {one.parent for search in self._searches for one in search.harnesses.values()}
        continued = [
            one.run_id in parents
            for search in self._searches
            for one, verdict in search.verdicts.items()
            if (verdict.gain_pp > 0 and one.status == "scored") == winners
        ]
        if not continued:
            raise MissingError(f"no candidate {'beat' if winners else 'failed to beat'} its reference")
        return fmean(continued)

    @cached_property
    def _verdict_sample(self) -> tuple[list[Array], list[Sample]]:
        return audit.verdict_sample(self._searches)
