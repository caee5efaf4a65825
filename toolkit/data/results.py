"""A harness's answers beside their questions, and their scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.runtime import Outcome
from harness.sandbox.host import HarnessError
from harness.usage import Usage
from toolkit.data.questions import Question


@dataclass(frozen=True, slots=True)
class Answer:
    question: Question
    outcome: Outcome
    error: HarnessError | None = None

    @property
    def score(self) -> float:
        return self.question.mark(self.outcome.prediction)


@dataclass(frozen=True)
class CategoryScore:
    questions: int
    score: float  # in percent


@dataclass(frozen=True)
class Results:
    """One harness's answers. If it crashed, they end with the question that it crashed on."""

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
        """A harness that guesses when it cannot read the model does not hide it."""
        return fmean(one.outcome.prediction is None or one.outcome.unreadable for one in self.answers)

    def by_category(self) -> dict[str, dict[str, CategoryScore]]:
        """For `category` and each further facet of the questions, the score under each of its values."""
        groups: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for answer in self.answers:
            for facet, value in (("category", answer.question.category), *answer.question.facets):
                if value:
                    groups[facet][value].append(answer.score)
        return {
            facet: {
                value: CategoryScore(len(scores), 100 * fmean(scores))
                for value, scores in sorted(values.items())
            }
            for facet, values in groups.items()
        }
