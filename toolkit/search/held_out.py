"""The end of a search: the forecast, the seeds at the champion's frames, and only then held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from analysis.stats.transfer import Forecast
from analysis.stats.verdicts import PairedGain, paired_gain
from harness.seeds import SIMPLE_SEEDS, seed_source
from stages.engine.loop import Search
from stages.foresight import foresee
from stages.records import Candidate, ranked
from stages.search import Finalists
from toolkit.data.results import CategoryScore, Results
from toolkit.search.run import SearchRun
from toolkit.tracking.records import log_held_out, log_validation
from toolkit.tracking.store import SOURCE


@dataclass(frozen=True)
class Standing:
    name: str
    run_id: str
    validation: float
    held_out: float
    mean_frames: float
    unreadable_share: float  # of the validation answers
    held_out_failures: int  # crashes and refused calls; each counts as a wrong answer


@dataclass(frozen=True)
class Champion(Standing):
    estimate: float | None  # of `held_out`, from validation alone
    forecast: tuple[float, float] | None  # the 90% interval for `held_out`, fixed before it was scored
    categories: dict[str, dict[str, CategoryScore]]  # on held-out


@dataclass(frozen=True)
class Comparison:
    """The champion's gain over another harness."""

    against: Standing
    matched: bool  # whether that is a simple seed at the champion's frames
    validation: PairedGain
    held_out: PairedGain


@dataclass(frozen=True)
class _Entrant:
    name: str
    run_id: str
    source: str


class HeldOut:
    def __init__(self, run: SearchRun) -> None:
        self._run = run
        self._scorer = run.context.scorer
        self._validation, self._held_out = run.validation, run.held_out

    def score(self, search: Search, finalists: Finalists) -> tuple[Champion, Standing, list[Comparison]]:
        champion, best_seed = self._entrant(finalists.champion), self._entrant(finalists.best_seed)
        self._run.journal.reach(f"champion {champion.name}")
        foreseen = self._forecast(search, finalists.champion)
        seeds = list(map(self._entrant, ranked(search.seeds)))
        matched = self._matched(max(1, round(finalists.champion.usage.frames)), seeds)

        entrants = list(dict.fromkeys([*seeds, *map(self._entrant, finalists.front), champion, *matched]))
        self._run.progress.doing(f"held-out: {len(entrants)} harnesses")
        self._run.progress.expect(len(entrants) * len(self._held_out))
        all_results = self._scorer.score(
            [(entrant.source, self._held_out) for entrant in entrants], forgive=True
        )
        for entrant, results in zip(entrants, all_results, strict=True):
            log_held_out(self._run.tracker, entrant.run_id, results)

        standing = Champion(
            **vars(self._standing(champion)),
            estimate=foreseen.estimate if foreseen else None,
            forecast=foreseen.interval if foreseen else None,
            categories=self._results(champion)[1].by_category(),
        )
        metrics = {
            "val_score": standing.validation,
            "held_out_score": standing.held_out,
            "mean_frames": standing.mean_frames,
        }
        self._run.tracker.log(self._run.search_id, metrics=metrics)
        rivals = [rival for rival in dict.fromkeys([best_seed, *matched]) if rival != champion]
        return (
            standing,
            self._standing(best_seed),
            [self._compare(champion, rival, rival in matched) for rival in rivals],
        )

    def _entrant(self, candidate: Candidate) -> _Entrant:
        return _Entrant(candidate.name, self._run.run_ids[candidate.name], candidate.proposal.source)

    def _forecast(self, search: Search, champion: Candidate) -> Forecast | None:
        foreseen = foresee(search, champion, len(self._held_out))
        figures = (foreseen.estimate, *foreseen.interval) if foreseen else ()
        metrics = dict(zip(("estimate", "forecast_low", "forecast_high"), figures, strict=False))
        self._run.tracker.log(
            self._run.search_id, metrics=metrics, tags={"vh.champion": self._run.run_ids[champion.name]}
        )
        return foreseen

    def _matched(self, frames: int, seeds: Sequence[_Entrant]) -> list[_Entrant]:
        """The simple seeds at that many frames: those that the search began with, if it is their count."""
        self._run.progress.doing(f"the simple seeds at the champion's {frames} frames")
        sources = {name: seed_source(name, frames) for name in SIMPLE_SEEDS}
        all_results = self._scorer.score([(source, self._validation) for source in sources.values()])
        matched = []
        for (name, source), results in zip(sources.items(), all_results, strict=True):
            entrant = next((seed for seed in seeds if seed.source == source), None)
            entrant = entrant or self._track_baseline(f"{name}@{frames}", source, results)
            if not results.failure:
                matched.append(entrant)
        return matched

    def _track_baseline(self, name: str, source: str, results: Results) -> _Entrant:
        run_id = self._run.tracker.start(
            name, {"vh.kind": "baseline", "vh.search": self._run.search_id}, self._run.search_id
        )
        self._run.tracker.log_text(run_id, SOURCE, source)
        log_validation(self._run.tracker, run_id, results)
        self._run.tracker.end(run_id, "FAILED" if results.failure else "FINISHED")
        return _Entrant(name, run_id, source)

    def _results(self, entrant: _Entrant) -> tuple[Results, Results]:
        return self._scorer.results(entrant.source, self._validation), self._scorer.results(
            entrant.source, self._held_out
        )

    def _standing(self, entrant: _Entrant) -> Standing:
        validation, held_out = self._results(entrant)
        return Standing(
            name=entrant.name,
            run_id=entrant.run_id,
            validation=validation.score,
            held_out=held_out.score,
            mean_frames=validation.usage.frames,
            unreadable_share=validation.unreadable_share,
            held_out_failures=sum(answer.error is not None for answer in held_out.answers),
        )

    def _compare(self, champion: _Entrant, rival: _Entrant, matched: bool) -> Comparison:
        gains = (
            paired_gain(theirs.scores, ours.scores, [answer.question.unit for answer in ours.answers])
            for ours, theirs in zip(self._results(champion), self._results(rival), strict=True)
        )
        return Comparison(self._standing(rival), matched, *gains)
