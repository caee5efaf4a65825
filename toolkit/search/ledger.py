"""The search's ledger: a run for each stage, branch and candidate, logged as the search goes."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import TypeVar

from analysis.stats.lineage import diff
from harness.cache import content_key
from harness.prices import Price
from harness.sandbox.host import HarnessError
from stages.protocols import Status
from stages.records import Candidate, Stage
from toolkit.data.results import Results
from toolkit.progress import Progress
from toolkit.resume.journal import Journal
from toolkit.search.billing import USED
from toolkit.search.funds import SearchFunds
from toolkit.search.spending import Meter
from toolkit.tracking.records import log_validation
from toolkit.tracking.store import SOURCE, Tracker

T = TypeVar("T")

_SECTION_NAMES = {"seed": "seeds", "warm": "warm-up", "probe": "branches"}


class MlflowLedger:
    """Each stage and candidate is a step of the journal before it is tracked, so no two records mix."""

    def __init__(
        self,
        tracker: Tracker,
        journal: Journal,
        search_id: str,
        results_of: Callable[[Candidate], Results],
        answers_left: Callable[[int], int],
        meter: Meter,
        progress: Progress,
        price: Price | None = None,
        funds: SearchFunds | None = None,
    ) -> None:
        """`answers_left` estimates the work to the end of the command from the candidates still to come."""
        self.run_ids: dict[str, str] = {}  # by candidate name
        self.tokens = 0  # the proposer's, less those of work that a stop cut short
        self._tracker = tracker
        self._journal = journal
        self._search_id = search_id
        self._results_of = results_of
        self._answers_left = answers_left
        self._meter = meter
        self._progress = progress
        self._price = price  # the executor's
        self._funds = funds
        self._sources: dict[str, str] = {}
        self._best_scores: dict[str, float] = {}  # by the id of a run that holds candidates
        self._n_transcripts = 0
        self._open_runs = ExitStack()
        self._stage_run = search_id
        self._branch_runs: dict[str, str] = {}

    @contextmanager
    def section(self, stage: Stage) -> Iterator[None]:
        name = _SECTION_NAMES.get(stage, stage)
        self._journal.reach(f"stage {name}")
        with self._open_runs:
            self._stage_run = self._open(name, self._search_id, "stage", stage)
            yield
            self._tracker.log(self._stage_run, metrics=self.close_phase(name))

    def close_phase(self, name: str) -> dict[str, float | None]:
        """Track what was spent since the last phase, and return it."""
        totals = self._journal.once(f"end of {name}", self._meter.totals)
        spent = asdict(self._meter.close_phase(name, totals))
        self.report("spent", self._meter.phases)
        used = self._funds.bill.total if self._funds and self._funds.bill.cap < math.inf else None
        metrics = {**totals, "dollars": self._meter.dollars(totals), USED: used}
        self._tracker.log(self._search_id, metrics=metrics, step=len(self.run_ids))
        return {key: amount for key, amount in spent.items() if key != "phase"}

    def announce(self, status: Status) -> None:
        self._progress.round(status)
        self._progress.expect(self._answers_left(status.candidates_left))

    def record(self, candidate: Candidate) -> None:
        proposal, verdict = candidate.proposal, candidate.verdict
        self._journal.reach(f"candidate {candidate.name} #{_digest(candidate)}")
        tags = {
            **self._tags("candidate", candidate.stage, candidate.axis),
            "vh.parent": self.run_ids.get(proposal.parent or ""),
            "vh.reference": self.run_ids.get(candidate.reference or ""),
            "vh.hypothesis": proposal.hypothesis or None,
            "vh.mechanisms": ",".join(proposal.mechanisms) or None,
            "vh.slot": candidate.slot,
            "vh.off_axis": candidate.off_axis,
        }
        run_id = self._tracker.start(candidate.name, tags, home := self._home(candidate))
        self._tracker.log_text(run_id, SOURCE, proposal.source)
        if proposal.parent in self._sources:
            self._tracker.log_text(
                run_id, "diff.patch", diff(self._sources[proposal.parent], proposal.source)
            )
        results = self._results_of(candidate)
        if candidate.failed and not results.failure:  # it was rejected before it reached the scorer
            results = Results([], HarnessError(str(candidate.evaluation.failure)))
        log_validation(self._tracker, run_id, results, self._price, stopped=candidate.stopped)
        if verdict:
            metrics = {
                "verdict": verdict.gain_pp,
                "verdict_se": verdict.stderr_pp,
                "footprint": verdict.footprint,
            }
            self._tracker.log(run_id, metrics=metrics)
        self._tracker.end(run_id, "FAILED" if candidate.failed else "FINISHED")

        self.run_ids[candidate.name], self._sources[candidate.name] = run_id, proposal.source
        for holder in {self._search_id, self._stage_run, home}:
            if not (candidate.failed or candidate.stopped):
                self._best_scores[holder] = max(self._best_scores.get(holder, 0), candidate.score)
            if (best := self._best_scores.get(holder)) is not None:
                self._tracker.log(holder, metrics={"best_val_score": best}, step=len(self.run_ids))
        self._progress.recorded(candidate)

    def report(self, name: str, content: object) -> None:
        self._tracker.log_json(self._search_id, f"reports/{name}.json", content)

    def transcribe(self, name: str, content: object) -> None:
        slug = re.sub(r"[^\w-]+", "_", name)[:60]
        self._n_transcripts += 1
        self._tracker.log_json(self._search_id, f"proposer/{self._n_transcripts:03}-{slug}.json", content)

    def allowance(self, input_tokens: int) -> int | None:
        return self._funds.allowance(input_tokens) if self._funds else None

    def spend(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> None:
        self._meter.add(
            proposer_input_tokens=input_tokens,
            proposer_output_tokens=output_tokens,
            proposer_cached_tokens=cached_tokens,
        )
        self.tokens += input_tokens + output_tokens
        if self._funds:
            self._funds.spend(input_tokens, output_tokens, cached_tokens)

    def once(self, label: str, work: Callable[[], T]) -> T:
        """A proposer's step. Where it is skipped, its transcripts and tokens still count."""
        before = self.tokens
        result, self._n_transcripts, self.tokens = self._journal.once(
            label, lambda: (work(), self._n_transcripts, self.tokens)
        )
        if self.tokens > before:
            spent = {key: total for key, total in self._meter.totals().items() if key.startswith("proposer_")}
            self._tracker.log(self._search_id, metrics=spent, step=len(self.run_ids))
        return result

    def _home(self, candidate: Candidate) -> str:
        """The run that a candidate goes under. A branch's `vh.stage` says how far it got."""
        if candidate.axis is None:
            return self._stage_run
        if candidate.axis not in self._branch_runs:
            run_id = self._open(candidate.axis, self._stage_run, "branch", candidate.stage, candidate.axis)
            self._branch_runs[candidate.axis] = run_id
        for run_id in (self._stage_run, self._branch_runs[candidate.axis]):
            self._tracker.log(run_id, tags={"vh.stage": candidate.stage})
        return self._branch_runs[candidate.axis]

    def _open(self, name: str, parent: str, kind: str, stage: Stage, axis: str | None = None) -> str:
        run_id = self._tracker.start(name, self._tags(kind, stage, axis), parent)
        return self._open_runs.enter_context(self._tracker.running(run_id))

    def _tags(self, kind: str, stage: Stage, axis: str | None) -> dict[str, str | None]:
        return {"vh.kind": kind, "vh.search": self._search_id, "vh.stage": stage, "vh.axis": axis}


def _digest(candidate: Candidate) -> str:
    scores = sorted(candidate.evaluation.scores.items())
    place = candidate.stage, candidate.axis, candidate.reference
    return content_key(candidate.proposal.source, place, scores, candidate.stopped)[:8]
