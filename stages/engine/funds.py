"""What the search needs to know of `search.dollars`."""

from collections.abc import Sequence
from typing import Protocol

from stages.records import Candidate


class Funds(Protocol):
    """Under it, an evaluation may raise CapReachedError, and the proposer may give nothing."""

    @property
    def spent(self) -> float:
        """On evaluations and proposals so far."""

    @property
    def left(self) -> float:
        """Beyond what is kept for the end. It is 0 once the cap has refused a call."""

    @property
    def least_cost(self) -> float:
        """Of the cheapest seed on validation, which stands for a candidate until one has been paid for."""

    def keep_for(self, seeds: Sequence[Candidate], front: Sequence[Candidate]) -> None:
        """Keep what the end of the search would cost, if these were its finalists. The best are first."""

    def can_finish(self, sources: Sequence[str]) -> bool:
        """Whether they can be asked the rest of validation, and any of them be scored as the champion."""

    def choose(self, wishes: Sequence[Candidate], best_seed: Candidate) -> Candidate:
        """End the search, with the first that can be scored on held-out beside the best seed."""
