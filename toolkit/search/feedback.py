"""The search's view of the validation questions. What a proposer can learn is decided here."""

from collections.abc import Sequence

from analysis.stats.intervals import video_codes
from harness.answers.spans import Span, span_text
from harness.runtime import Runtime
from harness.video.picture import Picture
from stages.protocols import EvaluationRequest
from stages.records import Evaluation, Trace
from stages.settings import Feedback
from toolkit.data.questions import Question
from toolkit.data.results import Answer, Results
from toolkit.evaluation.scoring import Scorer


class ValidationEvaluator:
    """Questions and videos go by number, since a user's own names can hold content."""

    def __init__(self, scorer: Scorer, questions: Sequence[Question], feedback: Feedback) -> None:
        self._scorer = scorer
        self._questions = {f"q{number:06}": question for number, question in enumerate(questions)}
        self._blindfolded = feedback == "blindfolded"
        self.question_ids = list(self._questions)
        self.videos = video_codes([question.unit for question in questions]).tolist()

    def evaluate(self, requests: Sequence[EvaluationRequest]) -> list[Evaluation]:
        jobs = [
            (request.source, [self._questions[key] for key in request.question_ids]) for request in requests
        ]
        return list(map(self._feedback, requests, self._scorer.score(jobs)))

    def view(
        self, runtime: Runtime, max_pixels: int, question_id: str, seconds: Sequence[float]
    ) -> list[Picture]:
        """Frames of a validation question's clip, for multimodal feedback; none for any other id."""
        if (question := self._questions.get(question_id)) is None:
            return []
        clip = runtime.videos.clip(question.path, question.end_s, question.start_s)
        return clip.pictures([clip.index_at(second) for second in seconds], max_pixels)

    def _feedback(self, request: EvaluationRequest, results: Results) -> Evaluation:
        # The share of empty answers is of all validation questions, however few the request names.
        if failure := self._scorer.results(request.source, list(self._questions.values())).failure:
            return Evaluation(failure=failure.kind if self._blindfolded else str(failure))
        answers = dict(zip(request.question_ids, results.answers, strict=True))
        return Evaluation(
            scores={key: answer.score for key, answer in answers.items()},
            usages={key: answer.outcome.usage for key, answer in answers.items()},
            traces={} if self._blindfolded else {key: _trace(answer) for key, answer in answers.items()},
        )


def _trace(answer: Answer) -> Trace:
    question, prediction = answer.question, answer.outcome.prediction

    def in_clip(span: Span) -> str:
        """In the seconds that the harness and the model saw."""
        return span_text((span[0] - (question.start_s or 0), span[1] - (question.start_s or 0)))

    gold = question.answer or ", ".join(map(in_clip, question.spans))
    predicted = in_clip(prediction) if isinstance(prediction, tuple) else prediction
    return Trace(question.text, question.options, gold, predicted, answer.outcome.exchanges)
