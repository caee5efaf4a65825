"""Dry runs of an agent's code, in the sandbox, and what their counters clearly show."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from harness.answers.prompts import Kind
from harness.cache import content_key
from harness.runtime.dry_run import stub_session
from harness.sandbox.host import HarnessError, Sandbox
from harness.usage import Usage
from stages.axes import FRAME_CHANGE
from stages.proposers.constraints import Constraints
from stages.proposers.workspace.archive import families_of
from stages.proposers.workspace.files import clipped
from stages.records import Candidate

_CONFIDENCES = (0.3, 0.97)  # so that both sides of a test of the model's confidence run

Test = Callable[[Usage, Usage], str | None]  # a baseline's counters and a candidate's → an objection


@dataclass(frozen=True)
class DryRun:
    usages: tuple[Usage, ...] = ()  # with an unsure model, then a sure one; only one without probabilities
    calls: str = ""  # a digest of every call to `ctx`
    failure: str | None = None
    frames_over: float = 0  # the most that it asked for beyond a question's budget
    spent: tuple[str, ...] = ()  # the other budgets that it used up

    @property
    def mean(self) -> Usage:
        return Usage.mean(self.usages)

    @property
    def has_warning(self) -> bool:
        return bool(self.spent or self.frames_over)

    def __str__(self) -> str:
        moods = ("unsure model: ", "sure model: ") if len(self.usages) > 1 else ("",)
        counters = "; ".join(
            f"{mood}frames={one.frames:g}, calls={one.calls:g}, {families_of(one) or 'no family'}"
            for mood, one in zip(moods, self.usages, strict=True)
        )
        if self.spent:
            counters += f". It uses all its {' and '.join(self.spent)}, so any further ones give nothing"
        if self.frames_over:
            counters += (
                f". It asks for {self.frames_over:g} frames over the budget: when it is scored, "
                "its last calls will be thinned or give nothing, which the dry run does not try"
            )
        return counters


class DryRunner:
    def __init__(self, constraints: Constraints, sandbox: Sandbox) -> None:
        self._constraints = constraints
        self._sandbox = sandbox
        self.run = lru_cache(maxsize=256)(self._run)

    def clear_objection(self, test: Test, source: str, parent: Candidate, baseline: Candidate) -> str | None:
        """Why the source fails the test in a dry run, but only if it is sure to fail on real questions too.

        That is not sure if the made-up question never reaches the edited code, if the baseline behaves
        otherwise on it than on real questions, or if the outcome depends on the model's confidence.
        """
        ours, theirs = self.run(source), self.run(baseline.proposal.source)
        if ours.calls == self.run(parent.proposal.source).calls or not _is_typical(theirs, baseline.usage):
            return None
        if all(map(test, theirs.usages, ours.usages)) and (objection := test(theirs.mean, ours.mean)):
            return f"{objection}. Its dry run: {ours}. That of {baseline.name}: {theirs}"
        return None

    def _run(self, source: str) -> DryRun:
        calls: list[str] = []
        confidences = _CONFIDENCES if self._constraints.probabilities else (None,)
        try:
            # The most common kind of question gives the counters; the others can only fail.
            usages, *_ = (
                [self._ask(source, kind, confidence, calls) for confidence in confidences]
                for kind in self._constraints.kinds
            )
        except HarnessError as error:
            return DryRun(failure=clipped(str(error), 400))
        most = max(usage.frames for usage in usages)
        budget = self._constraints.max_frames or most
        within = tuple(replace(usage, frames=min(usage.frames, budget)) for usage in usages)
        limits = self._constraints.limits
        budgets = {
            "executor calls": (limits.calls, max(usage.calls for usage in usages)),
            "tool calls": (limits.tool_calls, max(usage.tool_calls for usage in usages)),
            "renders": (limits.renders, max(usage.render for usage in usages)),
        }
        spent = tuple(name for name, (limit, used) in budgets.items() if 0 < limit <= used)
        return DryRun(within, content_key(*calls), frames_over=max(0, most - budget), spent=spent)

    def _ask(self, source: str, kind: Kind, confidence: float | None, calls: list[str]) -> Usage:
        session = stub_session(
            self._constraints.limits, confidence=confidence, kind=kind, clip=self._constraints.clip
        )

        def serve(name: str, arguments: dict[str, Any]) -> object:
            calls.append(content_key(name, arguments))
            return session.serve(name, arguments)

        answer = self._sandbox.run(source, session.context, serve)
        if not answer.strip() and not session.unreadable:
            raise HarnessError("it gave no answer", "return one even when a budget is spent")
        return session.usage


def _is_typical(dry_run: DryRun, real: Usage) -> bool:
    if dry_run.failure or set(dry_run.mean.families) != set(real.families):
        return False
    frames = [usage.frames for usage in dry_run.usages]
    return min(frames) * (1 - FRAME_CHANGE) <= real.frames <= max(frames) * (1 + FRAME_CHANGE)
