"""The end of a search: the forecast, the seeds at the champion's frames, and only then held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.findings import gain
from analysis.records import HarnessRecord, SplitRecord
from analysis.stats.transfer import Forecast
from harness.seeds import SIMPLE_SEEDS, seed_source
from stages.engine.loop import Search
from stages.forecast import forecast_held_out
from stages.records import Candidate
from stages.search import Finalists
from toolkit.data.questions import Question
from toolkit.data.results import Results
from toolkit.search.result import Champion, FinalComparison, FinalStanding
from toolkit.search.run import SearchRun
from toolkit.tracking.records import log_held_out, log_validation
from toolkit.tracking.store import SOURCE


@dataclass(frozen=True)
class _TrackedHarness:
    name: str
    run_id: str
    source: str


class HeldOut:
    def __init__(self, run: SearchRun) -> None:
        self._run = run
        self._scorer = run.context.scorer
        self._price = run.context.config.executor.price
        self._validation, self._held_out = run.validation, run.held_out

    def score(
        self, search: Search, finalists: Finalists
    ) -> tuple[Champion, FinalStanding, list[FinalComparison]]:
        champion, best_seed = self._tracked(finalists.champion), self._tracked(finalists.best_seed)
        self._run.journal.reach(f"champion {champion.name}")
        forecast = self._forecast(search, finalists.champion)
        seeds = list(map(self._tracked, search.objective.ranked(search.seeds)))
        # Under `search.dollars` they are scored in this order, and the later ones may give way.
        if self._run.funds:
            self._run.progress.doing("held-out: the champion and the best seed")
            self._run.funds.paying("held-out", lambda: self._score([champion, best_seed]))
        matched = self._matched(max(1, round(finalists.champion.usage.frames)), seeds)
        seeds = self._afforded("the other seeds on held-out", seeds)
        front = self._afforded("the front on held-out", list(map(self._tracked, finalists.front)))

        harnesses = list(dict.fromkeys([*seeds, *front, champion, best_seed, *matched]))
        self._run.progress.doing(f"held-out: {len(harnesses)} harnesses")
        self._run.progress.expect(len(harnesses) * len(self._held_out))
        for harness, results in zip(harnesses, self._score(harnesses), strict=True):
            log_held_out(self._run.tracker, harness.run_id, results)

        standing = Champion(
            **vars(self._standing(champion)),
            estimate=forecast.estimate if forecast else None,
            forecast=forecast.interval if forecast else None,
            categories=self._on_held_out(champion).by_category(),
        )
        metrics = {
            "val_score": standing.validation,
            "held_out_score": standing.held_out,
            "mean_frames": standing.mean_frames,
            "mean_tokens": standing.mean_tokens,
            "mean_dollars": standing.mean_dollars,
        }
        self._run.tracker.log(self._run.search_id, metrics=metrics)
        rivals = [rival for rival in dict.fromkeys([best_seed, *matched]) if rival != champion]
        return (
            standing,
            self._standing(best_seed),
            [self._compare(champion, rival, rival in matched) for rival in rivals],
        )

    def _score(self, harnesses: Sequence[_TrackedHarness]) -> list[Results]:
        return self._scorer.score([(one.source, self._held_out) for one in harnesses], forgive=True)

    def _afforded(self, what: str, harnesses: list[_TrackedHarness]) -> list[_TrackedHarness]:
        return (
            harnesses if self._run.affords(what, [(one.source, self._held_out) for one in harnesses]) else []
        )

    def _tracked(self, candidate: Candidate) -> _TrackedHarness:
        return _TrackedHarness(candidate.name, self._run.run_ids[candidate.name], candidate.proposal.source)

    def _forecast(self, search: Search, champion: Candidate) -> Forecast | None:
        forecast = forecast_held_out(search, champion, len(self._held_out))
        figures = (forecast.estimate, *forecast.interval) if forecast else ()
        metrics = dict(zip(("estimate", "forecast_low", "forecast_high"), figures, strict=False))
        self._run.tracker.log(
            self._run.search_id, metrics=metrics, tags={"vh.champion": self._run.run_ids[champion.name]}
        )
        return forecast

    def _matched(self, frames: int, seeds: Sequence[_TrackedHarness]) -> list[_TrackedHarness]:
        """The simple seeds at that many frames: those that the search began with, if it is their count."""
        self._run.progress.doing(f"the simple seeds at the champion's {frames} frames")
        sources = {name: seed_source(name, frames) for name in SIMPLE_SEEDS}
        if not self._affords_matched(list(sources.values()), frames):
            return []
        all_results = self._scorer.score([(source, self._validation) for source in sources.values()])
        matched = []
        for (name, source), results in zip(sources.items(), all_results, strict=True):
            harness = next((seed for seed in seeds if seed.source == source), None)
            harness = harness or self._track_baseline(f"{name}@{frames}", source, results)
            if not results.failure:
                matched.append(harness)
        return matched

    def _affords_matched(self, sources: Sequence[str], frames: int) -> bool:
        if not (funds := self._run.funds):
            return True

        def score() -> None:
            self._scorer.score([(source, self._validation) for source in sources])
            self._scorer.score([(source, self._held_out) for source in sources], forgive=True)

        questions = [*self._validation, *self._held_out]
        dollars = sum(funds.quotes.rest(source, questions, frames) for source in sources)
        return funds.affords("the simple seeds at the champion's frames", dollars, score)

    def _track_baseline(self, name: str, source: str, results: Results) -> _TrackedHarness:
        run_id = self._run.tracker.start(
            name, {"vh.kind": "baseline", "vh.search": self._run.search_id}, self._run.search_id
        )
        self._run.tracker.log_text(run_id, SOURCE, source)
        log_validation(self._run.tracker, run_id, results, self._price)
        self._run.tracker.end(run_id, "FAILED" if results.failure else "FINISHED")
        return _TrackedHarness(name, run_id, source)

    def _record(self, harness: _TrackedHarness) -> HarnessRecord:
        """As `analyze` will read it from MLflow, as far as a standing needs it."""
        validation = self._scorer.results(harness.source, self._validation)
        scores = np.array(validation.scores)
        return HarnessRecord(
            harness.run_id,
            harness.name,
            stage="",
            status="scored",
            seen=scores,
            validation=scores,
            held_out=np.array(self._on_held_out(harness).scores),
            frames=validation.usage.frames,
            tokens=validation.mean_tokens,
            dollars=validation.mean_dollars(self._price),
            unreadable_share=validation.unreadable_share,
        )

    def _on_held_out(self, harness: _TrackedHarness) -> Results:
        return self._scorer.results(harness.source, self._held_out)

    def _standing(self, harness: _TrackedHarness) -> FinalStanding:
        failures = sum(answer.error is not None for answer in self._on_held_out(harness).answers)
        return FinalStanding(**vars(gain.Standing.of(self._record(harness))), held_out_failures=failures)

    def _compare(self, champion: _TrackedHarness, rival: _TrackedHarness, matched: bool) -> FinalComparison:
        splits = map(_split_record, (self._validation, self._held_out))
        found = gain.Comparison.of(self._record(champion), self._record(rival), *splits)
        return FinalComparison(self._standing(rival), found.validation, found.held_out, matched)


def _split_record(questions: Sequence[Question]) -> SplitRecord:
    return SplitRecord([one.text for one in questions], np.array([one.unit for one in questions]))
