"""What a search is after: a high score at a low cost. Only this module says what cost is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import log2
from operator import attrgetter
from typing import Self

from analysis.stats.ranking import best_first, front_of
from harness.usage import Usage
from stages.records import Candidate


@dataclass(frozen=True)
class Objective:
    """By default, the cost of a question is the frames that the executor is shown for it.

    `cost_of` is given one question's counters, or their means, so it must be linear in them.
    The settings `total_frames`, `select_under_frames` and `frame_price` apply to whatever it measures.
    """

    cost_of: Callable[[Usage], float] = attrgetter("frames")
    least_cost: float = 1  # a price takes any lower cost as this one; it is above 0
    price_pp: float = 0  # the points that a doubling of cost must earn
    free_cost: float = 0  # a candidate's merit pays only for cost above this

    def priced(self, price_pp: float, seeds: Iterable[Candidate]) -> Self:
        """With a price on cost. Undercutting every seed earns nothing, or a search could end up blind."""
        return replace(self, price_pp=price_pp, free_cost=min(map(self.cost, self.ranked(seeds)), default=0))

    def score(self, candidate: Candidate) -> float:
        """In percent, on all validation questions. It is an estimate if the candidate was stopped."""
        return (candidate.projection or candidate).score

    def cost(self, candidate: Candidate) -> float:
        """The mean cost of a question."""
        return self.cost_of(candidate.usage)

    def charge(self, usages: Iterable[Usage]) -> float:
        """What a budget pays for the answers with these counters, whether or not a cache held them."""
        return sum(map(self.cost_of, usages))

    def merit(self, candidate: Candidate) -> float:
        """Its score less the price of its cost."""
        cost = max(self.cost(candidate), self.free_cost, self.least_cost)
        return self.score(candidate) - self.price_pp * log2(cost)

    def surcharge_pp(self, cost: float, rival: Candidate) -> float:
        """The price of what a mean cost adds to the rival's; 0 if it adds nothing."""
        return self.price_pp * log2(max(cost / max(self.cost(rival), self.least_cost), 1))

    def ranked(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those with a full score, best first. A tie goes to the cheaper, then to the earlier."""
        return best_first((one for one in candidates if one.fully_scored), self.cost)

    def by_merit(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those with a full score, the highest merit first."""
        return sorted(self.ranked(candidates), key=self.merit, reverse=True)

    def best_within(self, cost: float, candidates: Iterable[Candidate]) -> Candidate | None:
        """The best of those that cost no more than this."""
        return next((one for one in self.ranked(candidates) if self.cost(one) <= cost), None)

    def front(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those that no other matches or beats at the same cost or less, best first."""
        return front_of(self.ranked(candidates), self.cost)
