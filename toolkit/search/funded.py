"""The stages' evaluator and proposer under `search.dollars`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from harness.bill import CapReachedError
from stages.axes import Charter
from stages.protocols import Brief, Edit, EvaluationRequest, Evaluator, Nomination, Proposer
from stages.records import Evaluation, Proposal
from toolkit.search.funds import SearchFunds

T = TypeVar("T")


class FundedEvaluator:
    def __init__(self, evaluator: Evaluator, funds: SearchFunds) -> None:
        self._evaluator = evaluator
        self._funds = funds
        self.question_ids, self.videos = evaluator.question_ids, evaluator.videos

    def evaluate(self, requests: Sequence[EvaluationRequest]) -> list[Evaluation]:
        """Raises CapReachedError, and from then on always."""
        if not self._funds.is_used_up:
            asked = [(request.source, list(request.question_ids)) for request in requests]
            with suppress(CapReachedError):
                return self._funds.paying(asked, lambda: self._evaluator.evaluate(requests))
        self._funds.is_used_up = True
        raise CapReachedError


class FundedProposer:
    """Gives nothing once the cap has refused a call."""

    def __init__(self, proposer: Proposer, funds: SearchFunds) -> None:
        self._proposer = proposer
        self._funds = funds

    def propose(self, brief: Brief) -> list[Proposal]:
        return self._ask(lambda: self._proposer.propose(brief)) or []

    def nominate(self, nomination: Nomination) -> list[Charter]:
        return self._ask(lambda: self._proposer.nominate(nomination)) or []

    def distil(self, brief: Brief, avoid: Sequence[Edit]) -> Edit | None:
        return self._ask(lambda: self._proposer.distil(brief, avoid))

    def _ask(self, ask: Callable[[], T]) -> T | None:
        if not self._funds.is_used_up:
            with suppress(CapReachedError):
                return ask()
        self._funds.is_used_up = True
        return None
