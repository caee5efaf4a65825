"""A batch of proposals, asked the same questions part by part while the hopeless ones drop out."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from harness.usage import Usage
from stages.engine.objective import Objective
from stages.engine.order import QuestionOrder
from stages.protocols import EvaluationRequest
from stages.records import Evaluation, Proposal, Trace


@dataclass(eq=False)
class RunningCandidate:
    """A proposal and its answers so far, by question id in the order of asking."""

    proposal: Proposal
    should_stop: Callable[["RunningCandidate"], bool] | None = None  # None where a full score is needed
    failure: str | None = None
    stopped: bool = False
    scores: dict[str, float] = field(default_factory=dict)
    usages: dict[str, Usage] = field(default_factory=dict)
    traces: dict[str, Trace] = field(default_factory=dict)
    families: set[str] = field(default_factory=set)
    total_cost: float = 0

    @property
    def mean_cost(self) -> float:
        return self.total_cost / len(self.scores)

    @property
    def dropped_out(self) -> bool:
        return self.stopped or self.failure is not None

    def add(self, part: Evaluation, question_ids: Sequence[str], objective: Objective) -> None:
        self.failure = part.failure
        if part.failure is None:
            usages = {key: part.usages[key] for key in question_ids}
            self.usages |= usages
            self.scores |= {key: float(part.scores[key]) for key in question_ids}
            self.traces |= {key: part.traces[key] for key in question_ids if part.traces}
            self.total_cost += objective.charge(usages.values())
            distinct = {id(usage): usage for usage in usages.values()}
            self.families.update(*(usage.families for usage in distinct.values()))

    def evaluation(self) -> Evaluation:
        if self.failure is not None:
            return Evaluation(failure=self.failure)
        return Evaluation(self.scores, self.usages, traces=self.traces)


def run_batch(
    batch: Sequence[RunningCandidate],
    evaluate: Callable[[Sequence[EvaluationRequest]], list[Evaluation]],
    order: QuestionOrder,
    objective: Objective,
    families: Collection[str],
) -> None:
    """Fill in the candidates' answers. One that uses a family outside `families` fails.

    Decisions are taken only between parts, when every answer is in, so timing plays no part in them.
    """
    start, total = 0, len(order.ids)
    while start < total and (running := [one for one in batch if not one.dropped_out]):
        end = order.part_end(start, len(running)) if any(one.should_stop for one in running) else total
        question_ids = order.ids[start:end]
        parts = evaluate([EvaluationRequest(one.proposal.source, question_ids) for one in running])
        for one, part in zip(running, parts, strict=True):
            one.add(part, question_ids, objective)
            if outside := sorted(one.families.difference(families)):
                one.failure = f"it uses {', '.join(outside)}, outside the search space"
        for one in running:
            if one.failure is None and one.should_stop and end < total:
                one.stopped = one.should_stop(one)
        start = end
