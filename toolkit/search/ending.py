"""From a search's finalists to its result: held-out, the audit, the blind control, the report and traces."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mlflow.exceptions import MlflowException

from analysis.findings.groups import DEFAULT_GAIN_PP, findings
from analysis.findings.words import warnings
from analysis.records import Dropped
from analysis.report.page import page
from harness.errors import InputError
from stages.engine.loop import Search
from stages.records import Candidate
from stages.search import Finalists
from toolkit.data.majority import majority
from toolkit.data.questions import Question
from toolkit.evaluation.notes import budget_notes, cap_notes, setup_notes
from toolkit.search.audit import Audit
from toolkit.search.held_out import Champion, Comparison, HeldOut, Standing
from toolkit.search.ledger import MlflowLedger
from toolkit.search.run import SearchRun
from toolkit.search.spending import Meter, Spent
from toolkit.tracking.reading import Reader
from toolkit.tracking.records import CAPPED_BY
from toolkit.tracking.spans import trace_champion
from toolkit.tracking.store import SUMMARY


@dataclass(frozen=True)
class Size:
    questions: int
    videos: int
    groups: int  # by which intervals are clustered; a video and its copies, where the data names none

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "Size":
        return cls(
            len(questions),
            len({question.video for question in questions}),
            len({one.unit for one in questions}),
        )


@dataclass(frozen=True)
class EvolveResult:
    """Scores are in percent and gains in points."""

    run_id: str
    candidates: int  # evolved ones; the seeds come on top
    champion: Champion
    best_seed: Standing
    comparisons: list[Comparison]  # with the best seed, then the simple seeds at the champion's frames
    majority: float | None  # the held-out score of the best constant answer; None only in some old summaries
    majority_validation: float | None
    validation: Size
    held_out: Size
    dropped: list[Dropped]  # which the sizes leave out
    seconds: float
    frame_cap: float | None  # `search.select_under_frames`
    warnings: list[str]  # reasons to doubt the gain, and steps that failed
    spent: list[Spent]  # by phase


@dataclass(frozen=True)
class Ending:
    run: SearchRun
    ledger: MlflowLedger
    meter: Meter

    def conclude(self, search: Search, finalists: Finalists) -> EvolveResult:
        """The summary is tracked as soon as held-out is scored, so that a stop in the audit hides nothing."""
        validation, held_out = self.run.validation, self.run.held_out
        with self._phase("held-out", "evaluating_s"):
            standings = HeldOut(self.run).score(search, finalists)
        floors = {"majority": majority(held_out).score, "majority_validation": majority(validation).score}
        notes = list(self._notes(search, finalists))
        tags = {
            "vh.notes": json.dumps(notes, ensure_ascii=False) if notes else None,
            CAPPED_BY: search.ended_by,
        }
        self.run.tracker.log(self.run.search_id, metrics=floors, tags=tags)
        result = EvolveResult(
            self.run.search_id,
            len(search.evolved),
            *standings,
            majority=floors["majority"],
            majority_validation=floors["majority_validation"],
            validation=Size.of(validation),
            held_out=Size.of(held_out),
            dropped=list(self.run.context.dropped),
            seconds=0,
            frame_cap=search.settings.select_under_frames,
            warnings=[],
            spent=self.meter.phases,
        )
        self._summarise(result)

        if search.settings.audit:
            with self._phase("audit", "evaluating_s"):
                Audit(self.run).score_sample(search, finalists)
            with self._phase("blind control", "evaluating_s"):
                Audit(self.run).score_controls(finalists)
        self.run.progress.doing("writing the report")
        with self._phase("report", "tracking_s"):
            result.warnings.extend(self.run.journal.once("report", self._report))
        with self._phase("tracing", "tracking_s"):
            result.warnings.extend(self.run.journal.once("tracing", lambda: self._trace(finalists.champion)))
        return self._summarise(result)

    def _notes(self, search: Search, finalists: Finalists) -> Iterator[str]:
        context = self.run.context
        yield from self.run.journal.noted("notes") or ()
        yield from cap_notes(search, self.run.search_id)
        harnesses = [finalists.champion, finalists.best_seed, *search.seeds, *search.evolved]
        all_results = {
            one.name: context.scorer.results(one.proposal.source, self.run.validation) for one in harnesses
        }
        yield from budget_notes(all_results)
        yield from setup_notes(context)

    def _report(self) -> list[str]:
        """Returns warnings."""
        try:
            record = replace(Reader(self.run.tracker).search(self.run.search_id), state="finished")
        except InputError as error:  # an artifact that is lost stays lost, however often it is resumed
            return [f"The report could not be finished: {error}"]
        found = findings([record], DEFAULT_GAIN_PP)
        self.run.tracker.log_text(self.run.search_id, "report.html", page([record], found))
        return list(warnings(found.searches[0]))

    def _trace(self, champion: Candidate) -> list[str]:
        """Returns warnings."""
        run, source = self.run, champion.proposal.source
        try:
            trace_champion(
                run.tracker, run.run_ids[champion.name], source, run.context.scorer, run.validation
            )
        except (MlflowException, NotImplementedError) as error:  # a server may take no spans
            if run.tracker.is_local:
                raise
            return [f"The tracing could not be finished: {error}"]
        return []

    def _summarise(self, result: EvolveResult) -> EvolveResult:
        result = replace(result, seconds=self.meter.totals()["seconds"])
        self.run.tracker.log_json(self.run.search_id, SUMMARY, result)
        return result

    @contextmanager
    def _phase(self, name: str, counter: str) -> Iterator[None]:
        with self.meter.timing(counter):
            yield
        self.ledger.close_phase(name)
