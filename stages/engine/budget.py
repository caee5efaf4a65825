"""What a search has spent, and how many more candidates its caps pay for."""

import math
from collections.abc import Callable, Sequence

from stages.engine.batch import RunningCandidate
from stages.engine.funds import Funds
from stages.engine.objective import Objective
from stages.protocols import EvaluationRequest, Evaluator
from stages.records import Evaluation
from stages.settings import SearchSettings

_RECENT = 15  # the next candidates are expected to cost what this many of the last did
_COST_CAP = "total_frames"  # the setting that caps the sum of what the objective charges
_DOLLARS = "dollars"


class SearchBudget:
    """The caps of a search. Every evaluation goes through it, so that it can charge for the answers."""

    def __init__(
        self,
        settings: SearchSettings,
        evaluator: Evaluator,
        objective: Objective,
        tokens: Callable[[], float],
        seconds: Callable[[], float],
        funds: Funds | None = None,
    ) -> None:
        self.charged = 0.0
        self._objective = objective
        self._evaluator = evaluator
        self._tokens = tokens
        self._seconds = seconds
        self._funds = funds
        self._started = seconds()
        caps = {
            _COST_CAP: settings.total_frames,
            "proposer_tokens": settings.proposer_tokens,
            "hours": settings.hours,
            _DOLLARS: funds and settings.dollars,
        }
        self.caps: dict[str, float] = {name: cap for name, cap in caps.items() if cap}
        self.caps_cost = _COST_CAP in self.caps or _DOLLARS in self.caps
        self.limit: str | None = None  # the cap that left the least room, when that was last asked for
        self._marks = [(0, self.spent())]  # after each batch: the evolved candidates, and what was spent
        self._promised: list[RunningCandidate] = []  # those of this batch that were allowed to go on

    def evaluate(self, requests: Sequence[EvaluationRequest]) -> list[Evaluation]:
        parts = self._evaluator.evaluate(requests)
        self.charged += self._objective.charge(usage for part in parts for usage in part.usages.values())
        return parts

    def spent(self) -> dict[str, float]:
        hours = (self._seconds() - self._started) / 3600
        dollars = self._funds.spent if self._funds else 0
        return {_COST_CAP: self.charged, "proposer_tokens": self._tokens(), "hours": hours, _DOLLARS: dollars}

    def left(self) -> dict[str, float]:
        """Of each cap. The end of the search is paid in dollars too, so some of those are kept for it."""
        spent, funds = self.spent(), self._funds
        return {
            name: funds.left if funds and name == _DOLLARS else cap - spent[name]
            for name, cap in self.caps.items()
        }

    def mark(self, n_evolved: int) -> None:
        """Note what was spent up to the end of a batch. The seeds' cost is left out of every estimate."""
        self._marks = [*(self._marks if n_evolved else ()), (n_evolved, self.spent())]
        self._promised.clear()

    def tightest(self) -> str:
        """The cap of which the largest share is spent."""
        left = self.left()
        return min(left, key=lambda name: left[name] / self.caps[name])

    def room(self) -> float:
        """How many more candidates the caps pay for, at the cost of recent ones.

        Before there are any, only the dollars set a limit.
        """
        left = self.left()
        n_now, now = self._marks[-1]
        n_then, then = next((m for m in reversed(self._marks) if m[0] <= n_now - _RECENT), self._marks[0])
        rooms = {
            name: left[name] * (n_now - n_then) / (now[name] - then[name])
            for name in left
            if n_now > n_then and now[name] > then[name]
        }
        if _DOLLARS in left and not n_now and self._funds and self._funds.least_cost:
            rooms[_DOLLARS] = left[_DOLLARS] / self._funds.least_cost
        rooms |= {name: 0 for name in left if left[name] <= 0}
        self.limit = min(rooms, key=rooms.__getitem__, default=None)
        return rooms[self.limit] if self.limit else math.inf

    def can_finish(self, running: RunningCandidate) -> bool:
        """Whether the caps on cost pay for its other questions, on top of those promised to its batch."""
        self._promised = [one for one in self._promised if not (one is running or one.dropped_out)]
        self._promised.append(running)
        if self._funds and not self._funds.can_finish([one.proposal.source for one in self._promised]):
            return False
        n_questions = len(self._evaluator.question_ids)
        owed = sum((n_questions - len(one.scores)) * one.mean_cost for one in self._promised)
        return self.charged + owed <= self.caps.get(_COST_CAP, math.inf)
