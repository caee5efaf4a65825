"""The work that no cache spares a search, scaled from dry answers to all the questions."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any

from toolkit.data.questions import Question
from toolkit.search.estimate.answers import Amounts, DryAnswers


def clip_key(question: Question) -> Hashable:
    return question.path, question.start_s, question.end_s


class UncachedWork:
    """Every harness is asked in one order, so a piece of work is paid for as far as any harness got.

    The work on a clip is taken to grow in a line with its questions: from that of one dry answer, through
    that of all of them together.
    """

    def __init__(
        self, answers: DryAnswers, sides: Mapping[str, Sequence[Question]], pool_frames: float
    ) -> None:
        """`pool_frames` are the different frames in the pools of all the clips."""
        self.totals: Amounts = defaultdict(float)
        self._answers = answers
        self._sizes = {name: (len(side), len(set(map(clip_key, side)))) for name, side in sides.items()}
        self._pool_a_question = pool_frames / sum(map(len, sides.values()))
        self._reached: dict[Hashable, float] = {}

    def ask(self, shares: Sequence[tuple[str, float]], side: str, control: str = "") -> None:
        """One batch, in which each source gets up to that share of the side's questions.

        A control shows no frames, or frames that other questions have shown, so only its calls count.
        """
        questions, clips = self._sizes[side]
        batch, waits = object(), 0
        for source, share in shares:
            answers = self._answers.of(source, control == "no_frames")
            onward = (questions / clips - 1) / (len(answers) - 1)
            own = {"answers": 1, "ctx_calls": fmean(one.usage.calls for one in answers)}
            self._add((side, control), {source: own}, share, questions)
            for number, answer in enumerate(answers):
                for scope, weight in ((number, clips * (1 - onward) / len(answers)), (None, clips * onward)):
                    paid = self._add((side, control, scope), answer.calls, share, weight)
                    waits = max(waits, len(paid))
                    # A prefix cache is taken to keep a video's pictures for as long as one batch lasts.
                    for key, further in paid.items():
                        self._add((batch, scope), dict([answer.prefixes[key]]), further, weight)
                    if not control:
                        self._add((side, scope), answer.pictures, share, weight)
                if not control:
                    self._add(
                        side, {one: {one: self._pool_a_question} for one in answer.pool}, share, questions
                    )
        self.totals["waits"] += waits  # calls that must follow one another, however many run at once

    def _add(
        self, scope: Hashable, pieces: Mapping[Any, Amounts], share: float, weight: float
    ) -> dict[Hashable, float]:
        """Returns the pieces that get further than before, and by what share."""
        paid = {}
        for key, amounts in pieces.items():
            if (further := share - self._reached.get((scope, key), 0)) > 0:
                self._reached[scope, key], paid[key] = share, further
                for name, amount in amounts.items():
                    self.totals[name] += amount * further * weight
        return paid
