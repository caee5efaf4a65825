"""Early stopping: whether a partly scored candidate can still matter, and what a stopped one counts as."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from analysis.stats.intervals import Array
from analysis.stats.stopping import Outlook, outlook
from stages.engine.batch import RunningCandidate
from stages.engine.objective import Objective
from stages.engine.order import QuestionOrder
from stages.engine.policy import Policy
from stages.protocols import Brief
from stages.records import Candidate


@dataclass(frozen=True)
class InterimResult:
    """How a candidate stands between two parts of the questions."""

    n_asked: int
    gain_pp: float  # over the reference
    chance: float  # of still reaching its rival


Pruner = Callable[[InterimResult], bool]  # whether to stop


@dataclass(frozen=True)
class EarlyStopper:
    """Works out the interim results of one round's candidates."""

    brief: Brief
    policy: Policy
    objective: Objective
    order: QuestionOrder
    rival: Candidate
    known: Sequence[Candidate]  # all earlier candidates, with the seeds
    cost_cap: float | None  # the most that the champion may cost

    def interim_result(self, running: RunningCandidate) -> InterimResult:
        chance = 1.0 if self._is_removal(running) else self._chance(running)
        gain_pp = outlook_of(running, self.brief.reference, self.order).gain_pp
        return InterimResult(len(running.scores), gain_pp, chance)

    def _is_removal(self, running: RunningCandidate) -> bool:
        """A removal is meant to lose, and the size of its loss is the evidence that it was made for."""
        parent = self.brief.parent_of(running.proposal)
        return self.policy.audited and running.families < set(parent.usage.families)

    def _chance(self, running: RunningCandidate) -> float:
        """A candidate within the cap on cost also matters if it can reach the best of those."""
        rivals = [self.rival]
        if self.cost_cap:
            if (cheap_rival := self.objective.best_within(self.cost_cap, self.known)) is None:
                return 1.0  # the cheapest is then chosen, whatever it scores
            if running.mean_cost <= self.cost_cap:
                rivals.append(cheap_rival)
        margin_pp = -self.policy.slack_pp
        if self.policy.must_earn_cost:
            margin_pp += self.objective.surcharge_pp(running.mean_cost, self.rival)
        return max(outlook_of(running, rival, self.order, margin_pp).chance for rival in rivals)


def outlook_of(
    running: RunningCandidate, rival: Candidate, order: QuestionOrder, margin_pp: float = 0
) -> Outlook:
    return outlook(_in_order(rival, order), list(running.scores.values()), order.videos, margin_pp)


@lru_cache(maxsize=4)
def _in_order(candidate: Candidate, order: QuestionOrder) -> Array:
    return candidate.scores_on(order.ids)
