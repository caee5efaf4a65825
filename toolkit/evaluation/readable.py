"""A model whose replies hold no answer would score 0 under any harness. That is a failure, and no result."""

from collections.abc import Sequence

from harness.errors import DeadEndError
from harness.seeds import seed_source
from toolkit.data.results import Answer
from toolkit.evaluation.context import EvaluationContext

_ENOUGH = 32  # answers that were all cut off, after which no more are paid for
_FEW = 8  # with fewer questions, it may be their fault that no answer can be read


def require_answers(context: EvaluationContext, source: str, answers: Sequence[Answer]) -> None:
    """Raises DeadEndError if most replies were cut off before an answer, or if none can be read."""
    answers = [answer for answer in answers if not answer.error]
    if 2 * (cut_off := sum(answer.outcome.cut_off for answer in answers)) > len(answers):
        raise _cut_off_error(context, cut_off, len(answers))
    if len(answers) >= _FEW and all(one.outcome.unreadable and not _is_prose(one) for one in answers):
        (again,) = context.scorer.transcripts(source, [answers[0].question])
        example = next((exchange.reply for exchange in reversed(again.outcome.exchanges)), "")
        raise DeadEndError(
            f"None of the model's replies to {len(answers):,} questions holds an answer. One is "
            f"{example[:200]!r}. Check that executor.model is a chat model that takes pictures, and that "
            "the server applies its chat template."
        )


def require_a_readable_seed(context: EvaluationContext) -> None:
    """`uniform` has answered already. Only where it got nothing are the user's own seeds tried."""
    errors = []
    for source in (
        seed_source("uniform", context.config.harness.frames),
        *(s.source for s in context.harnesses),
    ):
        (results,) = context.scorer.score([(source, context.dataset.side("validation"))])
        try:
            return require_answers(context, source, results.answers)
        except DeadEndError as error:
            errors.append(error)
    raise errors[0]


class CutOffWatch:
    """Stops a long run whose first replies were all cut off."""

    def __init__(self, context: EvaluationContext) -> None:
        self._context = context
        self._seen = self._cut_off = 0

    def see(self, answer: Answer) -> None:
        self._seen += not answer.error
        self._cut_off += answer.outcome.cut_off
        if self._cut_off == self._seen == _ENOUGH:
            raise _cut_off_error(self._context, _ENOUGH, _ENOUGH)


def _is_prose(answer: Answer) -> bool:
    """An open answer that was cut off is still marked."""
    return answer.question.is_open and answer.outcome.prediction is not None


def _cut_off_error(context: EvaluationContext, cut_off: int, asked: int) -> DeadEndError:
    dialect = context.server and context.server.dialect
    room = (
        f" It had {dialect.reply_room:,} more to think in; executor.extra_body.{dialect.limit_name} sets the "
        "whole limit."
        if dialect and dialect.room
        else ""
    )
    return DeadEndError(
        f"On {cut_off:,} of {asked:,} questions the model's reply was cut off at its limit of tokens "
        "(finish_reason: length) before it gave an answer. A model that thinks first does this. Raise "
        f"harness.answer_tokens, which is {context.config.harness.answer_tokens}, or turn its thinking off."
        + room
    )
