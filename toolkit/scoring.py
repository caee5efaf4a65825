"""Running harnesses on questions, many at a time, and marking their answers against gold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import TypeVar

from harness.guard import violations
from harness.runtime import Outcome, Runtime, Task
from harness.sandbox.host import HarnessError
from harness.usage import Usage
from stages.protocols import Batch
from stages.records import Evaluation
from toolkit.data.questions import Question
from toolkit.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

_MAX_EMPTY_SHARE = 0.05


@dataclass(frozen=True)
class Answer:
    question: Question
    outcome: Outcome
    error: HarnessError | None = None

    @property
    def score(self) -> float:
        return float(self.outcome.prediction == self.question.answer)


@dataclass(frozen=True)
class Sheet:
    """One harness's answers. If it failed, they may be incomplete."""

    answers: Sequence[Answer]
    failure: HarnessError | None

    @property
    def scores(self) -> list[float]:
        return [answer.score for answer in self.answers]

    @property
    def score(self) -> float:
        """In percent."""
        return 100 * fmean(self.scores)

    @property
    def usage(self) -> Usage:
        return Usage.mean([answer.outcome.usage for answer in self.answers])

    @property
    def unreadable_share(self) -> float:
        return fmean(answer.outcome.prediction is None for answer in self.answers)


class Scorer:
    """Asks each harness each question once, however often its answer is wanted."""

    def __init__(self, runtime: Runtime, concurrency: int, progress: Progress) -> None:
        self._runtime = runtime
        # Spare threads decode frames and run harness code while the others wait for the executor.
        self._threads = concurrency + concurrency // 4
        self._progress = progress
        self._answers: dict[str, dict[str, Answer]] = defaultdict(dict)
        self._failures: dict[str, HarnessError] = {}

    def score(self, jobs: Sequence[tuple[str, Sequence[Question]]], *, forgive: bool = False) -> list[Sheet]:
        """A sheet for each source on its questions.

        A crash fails the harness and ends its work. With `forgive`, as on held-out questions, where
        nothing is selected, it costs only that answer.
        """
        for source, _ in jobs:
            if problems := violations(source):
                self._failures[source] = HarnessError("the leak guard rejected it", "; ".join(problems))
        pairs = {
            (source, question.id): (source, question) for source, questions in jobs for question in questions
        }
        pending = [pair for (source, key), pair in pairs.items() if key not in self._answers[source]]
        # Video by video, so that calls on the same frames find them in memory and share prefixes.
        pending.sort(key=lambda pair: (pair[1].video, pair[1].id))
        alive = (pair for pair in pending if pair[0] not in self._failures)
        for done, ((source, _), answer) in enumerate(_in_parallel(self._answer, alive, self._threads), 1):
            self._answers[source][answer.question.id] = answer
            if answer.error and not forgive:
                self._failures.setdefault(source, answer.error)
            self._progress.answered(done, len(pending))
        return [self.sheet(source, questions, forgive=forgive) for source, questions in jobs]

    def sheet(self, source: str, questions: Sequence[Question], *, forgive: bool = False) -> Sheet:
        """The answers so far, without asking any more."""
        known = self._answers[source]
        answers = [known[question.id] for question in questions if question.id in known]
        failure = self._failures.get(source)
        empty = sum(answer.outcome.empty for answer in answers)
        if not (failure or forgive) and empty > _MAX_EMPTY_SHARE * len(questions):
            failure = HarnessError(f"{empty} of its {len(questions)} answers were empty")
        return Sheet(answers, failure)

    def _answer(self, pair: tuple[str, Question]) -> Answer:
        source, question = pair
        task = Task(question.path, question.text, question.options, question.end_s)
        try:
            return Answer(question, self._runtime.run(source, task))
        except HarnessError as error:
            return Answer(question, Outcome(None, Usage()), error.with_traceback(None))


class BlindfoldedEvaluator:
    """The search's view of the validation questions: numbers in place of ids, and no content."""

    def __init__(self, scorer: Scorer, questions: Sequence[Question]) -> None:
        self._scorer = scorer
        self._questions = {f"q{number:06}": question for number, question in enumerate(questions)}
        self.question_ids = list(self._questions)

    def evaluate(self, batches: Sequence[Batch]) -> list[Evaluation]:
        jobs = [(batch.source, [self._questions[key] for key in batch.question_ids]) for batch in batches]
        return list(map(_blindfold, batches, self._scorer.score(jobs)))


def _blindfold(batch: Batch, sheet: Sheet) -> Evaluation:
    if sheet.failure:
        return Evaluation(failure=sheet.failure.kind)
    answers = dict(zip(batch.question_ids, sheet.answers, strict=True))
    scores = {key: answer.score for key, answer in answers.items()}
    return Evaluation(scores, {key: answer.outcome.usage for key, answer in answers.items()})


def _in_parallel(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[tuple[T, R]]:
    """Results as they finish. An item is drawn only when a thread is free for it."""
    items = iter(items)
    pool = ThreadPoolExecutor(threads, "question")
    running: dict[Future[R], T] = {}
    try:
        while True:
            running |= {pool.submit(function, item): item for item in islice(items, threads - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        pool.shutdown(wait=False)  # after an error, closing the runtime ends the questions in flight
