"""Asking harnesses each question once, and marking their answers against gold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from sys import intern

from harness.guard import violations
from harness.runtime import Outcome, Task
from harness.sandbox.host import HarnessError, RefusalError
from harness.usage import Exchange, Usage
from toolkit.data.questions import Question
from toolkit.data.results import Answer, Results
from toolkit.evaluation.local_runner import Job, Runner
from toolkit.progress import Progress

Pair = tuple[str, Question]  # a harness's source, and a question for it

_MAX_EMPTY_SHARE = 0.05
_NO_OUTCOME = Outcome(None, Usage())


class Scorer:
    """Asks each harness each question once, however often its answer is wanted."""

    def __init__(self, runner: Runner, progress: Progress, keep_exchanges: bool) -> None:
        self.runner = runner
        self._keep_exchanges = keep_exchanges
        self._progress = progress
        self._answers: dict[str, dict[str, Answer]] = defaultdict(dict)
        self._failures: dict[str, HarnessError] = {}
        self._usages: dict[tuple[float, ...], Usage] = {}
        self._labels: dict[tuple[str, ...], tuple[str, ...]] = {}

    def score(
        self,
        jobs: Sequence[tuple[str, Sequence[Question]]],
        *,
        forgive: bool = False,
        on_answer: Callable[[Answer], None] = lambda _: None,
    ) -> list[Results]:
        """The results of each source on its questions.

        A crash fails the harness and ends its work: of several, the first by video and id, whichever
        came in first. With `forgive`, as on held-out questions, where nothing is selected, a crash costs
        only that answer. `on_answer` gets each answer as it comes in, and first those that were known.
        """
        for source, _ in jobs:
            if problems := violations(source):
                self._failures[source] = HarnessError("the leak guard rejected it", "; ".join(problems))
        pairs = {
            (source, question.id): (source, question) for source, questions in jobs for question in questions
        }
        pending = []
        for (source, key), pair in pairs.items():
            if known := self._answers[source].get(key):
                on_answer(known)
            else:
                pending.append(pair)
        pending.sort(key=lambda pair: _in_order(pair[1]))
        crashed: set[str] = set()
        alive = (pair for pair in pending if pair[0] not in self._failures and pair[0] not in crashed)
        for done, (source, answer) in enumerate(self._answer_all(alive, self._keep_exchanges), 1):
            self._answers[source][answer.question.id] = answer
            if answer.error and not forgive:
                crashed.add(source)
            on_answer(answer)
            self._progress.answered(done, len(pending))
        self._end_at_first_crash(pair for pair in pending if pair[0] in crashed)
        return [self.results(source, questions, forgive=forgive) for source, questions in jobs]

    def results(self, source: str, questions: Sequence[Question], *, forgive: bool = False) -> Results:
        """The answers so far, without asking any more."""
        known = self._answers[source]
        answers = [known[question.id] for question in questions if question.id in known]
        failure = self._failures.get(source)
        empty = sum(answer.outcome.empty for answer in answers)
        if not (failure or forgive) and empty > _MAX_EMPTY_SHARE * len(questions):
            failure = HarnessError(f"{empty} of its {len(questions)} answers were empty")
        return Results(answers, failure)

    def refusals(self, source: str, questions: Sequence[Question], most: int) -> dict[str, RefusalError]:
        """By id, the questions on which a call of the harness is refused. It stops asking beyond `most`.

        Nothing is held against the harness, and its good answers are kept for `score`.
        """
        known = self._answers[source]
        found: dict[str, RefusalError] = {}
        pending = [one for one in questions if one.id not in known or known[one.id].error]
        wanted = ((source, one) for one in sorted(pending, key=_in_order) if len(found) <= most)
        for done, (_, answer) in enumerate(self._answer_all(wanted, self._keep_exchanges), 1):
            if isinstance(answer.error, RefusalError):
                found[answer.question.id] = answer.error
            elif not answer.error:
                known[answer.question.id] = answer
            self._progress.answered(done, len(pending))
        return found

    def clear_failure(self, source: str) -> None:
        """Let a harness that has failed go on, and forget the answer that it failed on."""
        self._failures.pop(source, None)
        self._answers[source] = {key: one for key, one in self._answers[source].items() if not one.error}

    def transcripts(
        self, source: str, questions: Sequence[Question], *, pictures: bool = False
    ) -> list[Answer]:
        """Answers with their exchanges, in any order. The replies come from the cache."""
        return [
            answer for _, answer in self._answer_all(((source, one) for one in questions), True, pictures)
        ]

    def tally(self) -> Counter[str]:
        """The executor's calls and tokens so far."""
        return self.runner.tally()

    def _end_at_first_crash(self, asked: Iterable[Pair]) -> None:
        """Questions begin in order, so all before a crash have answers. Which later ones do is chance."""
        for source, question in asked:
            if source in self._failures:
                self._answers[source].pop(question.id, None)
            elif error := self._answers[source][question.id].error:
                self._failures[source] = error

    def _answer_all(
        self, pairs: Iterable[Pair], keep_exchanges: bool, pictures: bool = False
    ) -> Iterator[tuple[str, Answer]]:
        asked: dict[Job, Question] = {}

        def job(source: str, question: Question) -> Job:
            task = Task(
                question.path,
                question.text,
                question.options,
                question.end_s,
                question.blind,
                pictures,
                question.is_open,
                question.start_s,
            )
            asked[made := Job(source, task, keep_exchanges)] = question
            return made

        for done, result in self.runner.answer_all(job(*pair) for pair in pairs):
            if isinstance(result, HarnessError):
                yield done.source, Answer(asked.pop(done), _NO_OUTCOME, result)
            else:
                yield done.source, Answer(asked.pop(done), self._compact(result))

    def _compact(self, outcome: Outcome) -> Outcome:
        """Share what answers have in common, since a search keeps up to millions."""
        exchanges = tuple(
            Exchange(self._labels.setdefault(shown, shown), intern(one.prompt), intern(one.reply), one.jpegs)
            for one in outcome.exchanges
            for shown in [tuple(map(intern, one.shown))]
        )
        usage = self._usages.setdefault(tuple(vars(outcome.usage).values()), outcome.usage)
        return replace(outcome, usage=usage, exchanges=exchanges)


def _in_order(question: Question) -> tuple[str, str]:
    """Video by video, so that calls on the same frames find them in memory and share prefixes."""
    return question.video, question.id
