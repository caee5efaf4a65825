"""Putting a harness to work on questions that have no gold. Only a run id brings in MLflow."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.errors import ToolkitError
from harness.runtime.services import Models
from harness.spans import Span
from toolkit.data.questions import Question
from toolkit.progress import Progress
from toolkit.scoring import Answer
from toolkit.settings import Config
from toolkit.workbench import open_workbench


@dataclass(frozen=True)
class Prediction:
    id: str
    video: str
    question: str
    prediction: str | Span | None  # a letter, an open answer or seconds; None if none can be read
    option: str | None  # the text behind the letter
    probabilities: dict[str, float]  # by letter, where the model gives them
    frames: float
    error: str | None  # if the harness failed on this question

    @classmethod
    def of(cls, answer: Answer) -> "Prediction":
        question, outcome = answer.question, answer.outcome
        letter = outcome.prediction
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
            str(answer.error) if answer.error else None,
        )


def answer_questions(
    harness: str,
    settings: Config,
    rows: tuple[Sequence[Question], Sequence[str]],
    progress: Progress,
    models: Models | None,
) -> list[Prediction]:
    """In the order of the questions. Raises ToolkitError only if the harness fails on all of them."""
    with open_workbench(settings, (), [harness], progress, models, rows) as bench:
        (found,), questions = bench.harnesses, bench.dataset.questions
        progress.doing("answering")
        progress.expect(len(questions))
        (sheet,) = bench.scorer.score([(found.source, questions)], forgive=True)
    if all(answer.error for answer in sheet.answers):
        raise ToolkitError(f"The harness {found.name} failed: {sheet.failure or sheet.answers[0].error}")
    return list(map(Prediction.of, sheet.answers))
