"""A search that is running: its questions and models, its journal, its record and what it has spent."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

from optuna.storages import BaseStorage

from harness.bill import Bill
from stages.records import Candidate
from toolkit.data.questions import Question, Split
from toolkit.data.results import Results
from toolkit.evaluation.context import EvaluationContext
from toolkit.evaluation.refused import drop_refused
from toolkit.resume.journal import Journal
from toolkit.search.feedback import ValidationEvaluator
from toolkit.search.funds import SearchFunds
from toolkit.search.ledger import MlflowLedger
from toolkit.search.preflight import answers_left
from toolkit.search.quotes import Jobs
from toolkit.search.spending import Meter, pricing
from toolkit.tracking.store import Tracker


class SearchRun:
    def __init__(
        self,
        context: EvaluationContext,
        journal: Journal,
        tracker: Tracker,
        search_id: str,
        storage: BaseStorage,
        started: float,
        bill: Bill | None = None,
    ) -> None:
        self.context = context
        self.journal = journal
        self.tracker = tracker
        self.search_id = search_id
        self.storage = storage  # of the race
        self.progress = context.progress
        self.meter = Meter(context.scorer.tally, started, journal.noted("spent"), pricing(context.config))
        journal.note_with_each_write("spent", self.meter.totals)
        self.funds = SearchFunds(bill, journal, lambda: self.context, search_id) if bill else None
        self.ledger = MlflowLedger(
            tracker,
            journal,
            search_id,
            self._results_of,
            lambda candidates: answers_left(self.context, candidates),
            self.meter,
            self.progress,
            context.config.executor.price,
            self.funds,
        )

    @property
    def validation(self) -> list[Question]:
        return self.context.dataset.side("validation")

    @property
    def held_out(self) -> list[Question]:
        return self.context.dataset.side("held-out")

    @property
    def run_ids(self) -> Mapping[str, str]:
        """By candidate name."""
        return self.ledger.run_ids

    @cached_property
    def evaluator(self) -> ValidationEvaluator:
        """It has the validation questions that are left when it is first used."""
        scorer = self.meter.timed(self.context.scorer, "evaluating_s")
        return ValidationEvaluator(scorer, self.validation, self.context.config.search.feedback_level)

    def drop_refused(self, split: Split) -> None:
        """Leave out the questions of one side that no harness can be asked."""
        with self.meter.timing("evaluating_s"):
            self.context = drop_refused(self.context, split, self.tracker, self.search_id)

    @contextmanager
    def phase(self, name: str, counter: str = "evaluating_s") -> Iterator[None]:
        """A step after the stages, whose time and calls are tracked under its name."""
        with self.meter.timing(counter):
            yield
        self.ledger.close_phase(name)

    def seems_affordable(self, jobs: Jobs) -> bool:
        return not self.funds or self.funds.quotes.jobs(jobs) <= self.funds.left

    def affords(self, what: str, jobs: Jobs) -> bool:
        """Whether these answers can be had after the stages. Under `search.dollars`, it asks for them."""
        funds, score = self.funds, partial(self.context.scorer.score, jobs, forgive=True)
        return not funds or funds.affords(what, funds.quotes.jobs(jobs), score)

    def clock(self) -> float:
        """For `search.hours`. It stands still while the search is stopped. A replay reads it as before."""
        journal, meter = self.journal, self.meter
        reading = journal.once(
            "clock", lambda: meter.totals()["seconds"] - (journal.noted("clock_lag_s") or 0)
        )
        if journal.inheriting:  # the rest of the earlier search, such as its held-out, does not count
            journal.note("clock_lag_s", meter.totals()["seconds"] - reading)
        return reading

    def _results_of(self, candidate: Candidate) -> Results:
        """A stopped candidate's are only what it was asked, though a twin may have been asked more."""
        scorer, source = self.context.scorer, candidate.proposal.source
        if not candidate.stopped:
            return scorer.results(source, self.validation)
        pairs = zip(self.evaluator.question_ids, self.validation, strict=True)
        asked = [question for key, question in pairs if key in candidate.evaluation.scores]
        return replace(scorer.results(source, asked, forgive=True), failure=None)
