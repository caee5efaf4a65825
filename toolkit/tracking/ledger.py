"""The search's ledger: a run for each stage, branch and candidate, logged as the search goes."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from harness.sandbox.host import HarnessError
from stages.protocols import Status
from stages.records import Candidate, Stage
from toolkit.data.questions import Question
from toolkit.progress import Progress
from toolkit.scoring import Scorer, Sheet
from toolkit.tracking.records import log_validation
from toolkit.tracking.store import SOURCE, Tracker

_SECTION_NAMES = {"seed": "seeds", "warm": "warm-up", "probe": "branches"}
_HELD_OUT_HARNESSES = 10  # a guess, for the time left: the seeds, the front and the matched seeds


class MlflowLedger:
    def __init__(
        self,
        tracker: Tracker,
        search_id: str,
        scorer: Scorer,
        validation: Sequence[Question],
        n_held_out: int,
        progress: Progress,
    ) -> None:
        self.run_ids: dict[str, str] = {}  # by candidate name
        self._tracker = tracker
        self._search_id = search_id
        self._scorer = scorer
        self._validation = validation
        self._n_held_out = n_held_out
        self._progress = progress
        self._sources: dict[str, str] = {}
        self._best_score = 0.0
        self._tokens: Counter[str] = Counter()
        self._numbers = itertools.count(1)
        self._open_runs = ExitStack()
        self._stage_run = search_id
        self._branch_runs: dict[str, str] = {}

    @contextmanager
    def section(self, stage: Stage) -> Iterator[None]:
        with self._open_runs:
            self._stage_run = self._open(_SECTION_NAMES.get(stage, stage), self._search_id, "stage", stage)
            yield

    def announce(self, status: Status) -> None:
        self._progress.round(status)
        self._progress.expect(
            status.candidates_left * len(self._validation) + _HELD_OUT_HARNESSES * self._n_held_out
        )

    def record(self, candidate: Candidate) -> None:
        proposal, verdict = candidate.proposal, candidate.verdict
        tags = {
            **self._tags("candidate", candidate.stage, candidate.axis),
            "vh.parent": self.run_ids.get(proposal.parent or ""),
            "vh.reference": self.run_ids.get(candidate.reference or ""),
            "vh.hypothesis": proposal.hypothesis or None,
            "vh.mechanisms": ",".join(proposal.mechanisms) or None,
            "vh.slot": candidate.slot,
            "vh.off_axis": candidate.off_axis,
        }
        run_id = self._tracker.start(candidate.name, tags, self._home(candidate))
        self._tracker.log_text(run_id, SOURCE, proposal.source)
        if proposal.parent in self._sources:
            self._tracker.log_text(
                run_id, "diff.patch", _diff(self._sources[proposal.parent], proposal.source)
            )
        sheet = self._scorer.sheet(proposal.source, self._validation)
        if candidate.failed and not sheet.failure:  # it was rejected before it reached the scorer
            sheet = Sheet([], HarnessError(str(candidate.evaluation.failure)))
        log_validation(self._tracker, run_id, sheet)
        if verdict:
            metrics = {
                "verdict": verdict.gain_pp,
                "verdict_se": verdict.stderr_pp,
                "footprint": verdict.footprint,
            }
            self._tracker.log(run_id, metrics=metrics)
        self._tracker.end(run_id, "FAILED" if candidate.failed else "FINISHED")

        self.run_ids[candidate.name], self._sources[candidate.name] = run_id, proposal.source
        if not candidate.failed:
            self._best_score = max(self._best_score, candidate.score)
            self._tracker.log(
                self._search_id, metrics={"best_val_score": self._best_score}, step=len(self.run_ids)
            )
        self._progress.recorded(candidate)

    def report(self, name: str, content: object) -> None:
        self._tracker.log_json(self._search_id, f"reports/{name}.json", content)

    def transcribe(self, name: str, content: object) -> None:
        slug = re.sub(r"[^\w-]+", "_", name)[:60]
        self._tracker.log_json(self._search_id, f"proposer/{next(self._numbers):03}-{slug}.json", content)

    def spend(self, input_tokens: int, output_tokens: int) -> None:
        self._tokens.update(proposer_input_tokens=input_tokens, proposer_output_tokens=output_tokens)
        self._tracker.log(self._search_id, metrics=self._tokens, step=len(self.run_ids))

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


def _diff(before: str, after: str) -> str:
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    return "".join(difflib.unified_diff(old, new, fromfile=f"a/{SOURCE}", tofile=f"b/{SOURCE}"))
