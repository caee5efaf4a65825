"""Questions that no harness can be asked, which are dropped for all of them.

The seed `uniform` stands for every harness: its one call is the question on a few plain frames, and a search
makes that call anyway.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from analysis.findings.words import dropped_text
from analysis.records import Dropped
from harness.errors import InfrastructureError
from harness.sandbox.host import RefusalError
from harness.seeds import seed_source
from toolkit.data.questions import Question, Split
from toolkit.data.results import Answer, Results
from toolkit.evaluation.context import EvaluationContext
from toolkit.tracking.dropped import log_dropped, tracked_dropped
from toolkit.tracking.store import Tracker

logger = logging.getLogger(__name__)


def drop_refused(
    context: EvaluationContext, split: Split, tracker: Tracker, run_id: str
) -> EvaluationContext:
    """The context without them on one side. A run's first decision stands, since its scores rest on it."""
    dropped = tracked_dropped(tracker, tracker.run(run_id), split)
    if dropped is None:
        context.progress.doing(f"finding which {split} questions can be asked")
        log_dropped(tracker, run_id, split, dropped := _refused(context, context.dataset.side(split)))
    if dropped:
        logger.warning("%s", dropped_text(dropped))
    dataset = replace(context.dataset, questions=_without(dropped, context.dataset.questions))
    return replace(context, dataset=dataset, dropped=(*context.dropped, *dropped))


def score_without_refused(
    context: EvaluationContext,
    source: str,
    questions: Sequence[Question],
    on_answer: Callable[[Answer], None] = lambda _: None,
) -> tuple[Results, list[Dropped]]:
    """One harness's results. `uniform` is paid for only once a call has been refused."""
    (results,) = context.scorer.score([(source, questions)], on_answer=on_answer)
    refused = [answer.question for answer in results.answers if isinstance(answer.error, RefusalError)]
    if not context.scorer.refusals(_plainest(context), refused, most=1):
        return results, []
    dropped = _refused(context, questions)
    context.scorer.clear_failure(source)
    return context.scorer.score([(source, _without(dropped, questions))], on_answer=on_answer)[0], dropped


def _refused(context: EvaluationContext, questions: Sequence[Question]) -> list[Dropped]:
    """Raises InfrastructureError if they are most, since the questions are then hardly the cause."""
    most = len(questions) // 2
    refusals = context.scorer.refusals(_plainest(context), questions, most)
    dropped = [
        Dropped(one.id, one.split, one.video, str(refusals[one.id]))
        for one in questions
        if one.id in refusals
    ]
    if len(dropped) > most:
        raise InfrastructureError(
            f"Most of the {len(questions):,} questions cannot be asked, even on "
            f"{context.config.harness.frames} evenly spaced frames. One is {dropped[0].id!r}: "
            f"{dropped[0].reason}. Check the server's limits and filters, or lower harness.frames."
        )
    return dropped


def _plainest(context: EvaluationContext) -> str:
    return seed_source("uniform", context.config.harness.frames)


def _without(dropped: Sequence[Dropped], questions: Sequence[Question]) -> list[Question]:
    ids = {one.id for one in dropped}
    return [question for question in questions if question.id not in ids]
