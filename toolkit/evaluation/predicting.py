"""Putting a harness to work on questions that have no gold. Only a run id brings in MLflow."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.answers.spans import Span
from harness.errors import ToolkitError
from toolkit.data.results import Answer, Results
from toolkit.evaluation.context import EvaluationContext
from toolkit.evaluation.readable import CutOffWatch, require_answers

_CUT_OFF = "the model's reply was cut off at its limit of tokens before it gave an answer"


@dataclass(frozen=True)
class Prediction:
    id: str
    video: str
    question: str
    prediction: str | Span | None  # a letter, an open answer or seconds; None if none can be read
    option: str | None  # the text behind the letter
    probabilities: dict[str, float]  # by letter, where the model gives them
    frames: float
    error: str | None  # if the row is bad, or the harness failed on it

    @classmethod
    def of(cls, answer: Answer) -> "Prediction":
        question, outcome = answer.question, answer.outcome
        letter = outcome.prediction
        cut_off = _CUT_OFF if outcome.cut_off and letter is None else None
        return cls(
            question.id,
            question.video,
            question.text,
            outcome.prediction,
            question.options[ord(letter) - ord("A")]
            if isinstance(letter, str) and question.options
            else None,
            outcome.probabilities,
            outcome.usage.frames,
            str(answer.error) if answer.error else cut_off,
        )

    @classmethod
    def failed(cls, id_: str, video: str, question: str, error: str) -> "Prediction":
        return cls(id_, video, question, None, None, {}, 0, error)


def answer_questions(
    context: EvaluationContext, on_answer: Callable[[Answer], None] = lambda _: None
) -> Results:
    """The context's one harness on all its questions. Raises ToolkitError only if it gets next to nothing."""
    (harness,), questions, watch = context.harnesses, context.dataset.questions, CutOffWatch(context)

    def take(answer: Answer) -> None:
        on_answer(answer)
        watch.see(answer)

    context.progress.doing("answering")
    context.progress.expect(len(questions))
    (results,) = context.scorer.score([(harness.source, questions)], forgive=True, on_answer=take)
    if all(answer.error for answer in results.answers):
        raise ToolkitError(
            f"The harness {harness.name} failed: {results.failure or results.answers[0].error}"
        )
    require_answers(context, harness.source, results.answers)
    return results
