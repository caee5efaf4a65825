"""A harness's answers beside their questions, and their scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.prices import Price
from harness.runtime import Outcome
from harness.sandbox.host import HarnessError
from harness.usage import Tokens, Usage
from toolkit.data.questions import Question

_COUNTED_SHARE = 0.9  # of the answers, whose mean tokens then stand for all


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
    def tokens(self) -> Tokens | None:
        """The means for a question, cached or not. None if they are unknown."""
        sound = [answer.outcome for answer in self.answers if not answer.error]
        known = [outcome.tokens for outcome in sound if outcome.tokens]
        if not known or len(known) < _COUNTED_SHARE * len(sound):
            return None
        return Tokens(fmean(one.input for one in known), fmean(one.output for one in known))

    @property
    def mean_tokens(self) -> float | None:
        return tokens.total if (tokens := self.tokens) else None

    def mean_dollars(self, price: Price | None) -> float | None:
        """What a question costs once the harness is deployed, with no cache."""
        return price.of(tokens.input, tokens.output) if price and (tokens := self.tokens) else None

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
