"""A heat: proposals that are evaluated together, part by part, while the hopeless drop out."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from threading import Event

from harness.usage import Usage
from stages.engine.order import Order
from stages.engine.tables import ScoreTable, TraceStore, TraceTable, UsageTable
from stages.protocols import Batch, Evaluator
from stages.records import Evaluation, Proposal, Trace


@dataclass(eq=False)
class Entry:
    """A proposal and its answers so far, in the order of asking."""

    proposal: Proposal
    should_stop: Callable[["Entry"], bool] | None = None  # None where a full score is needed
    failure: str | None = None
    stopped: bool = False
    scores: list[float] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    families: set[str] = field(default_factory=set)
    frames: float = 0  # over all its answers

    @property
    def mean_frames(self) -> float:
        return self.frames / len(self.scores)

    def add(self, part: Evaluation, question_ids: Sequence[str]) -> None:
        self.failure = part.failure
        if part.failure is None:
            self.scores += [part.scores[key] for key in question_ids]
            usages = [part.usages[key] for key in question_ids]
            self.usages += usages
            self.traces += [part.traces[key] for key in question_ids if part.traces]
            self.frames += sum([usage.frames for usage in usages])
            distinct = {id(usage): usage for usage in usages}
            self.families.update(*(usage.families for usage in distinct.values()))

    def evaluation(self, order: Order, store: TraceStore) -> Evaluation:
        if self.failure is not None:
            return Evaluation(failure=self.failure)
        return Evaluation(
            ScoreTable(order.positions, self.scores),
            UsageTable(order.positions, self.usages),
            traces=TraceTable(order.positions, self.traces, store) if self.traces else {},
        )


def run_heat(
    entries: Sequence[Entry],
    evaluator: Evaluator,
    order: Order,
    space: Collection[str],
    abandoned: Event | None = None,
) -> None:
    """Fill in the entries. One that uses a family outside `space` fails.

    Decisions are taken only between parts, when every answer is in, so timing plays no part in them.
    """
    start, total = 0, len(order.ids)
    while start < total and not (abandoned and abandoned.is_set()):
        if not (running := [entry for entry in entries if entry.failure is None and not entry.stopped]):
            return
        end = order.part_end(start, len(running)) if any(entry.should_stop for entry in running) else total
        question_ids = order.ids[start:end]
        parts = evaluator.evaluate([Batch(entry.proposal.source, question_ids) for entry in running])
        for entry, part in zip(running, parts, strict=True):
            entry.add(part, question_ids)
            if outside := sorted(entry.families.difference(space)):
                entry.failure = f"it uses {', '.join(outside)}, outside the search space"
        for entry in running:
            if entry.failure is None and entry.should_stop and end < total:
                entry.stopped = entry.should_stop(entry)
        start = end
