"""The one loop that every stage runs: propose, check, evaluate, record."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from analysis.stats.verdicts import verdict
from harness.bill import CapReachedError
from harness.errors import NoProposalError
from harness.guard import violations
from harness.usage import FAMILIES
from stages.engine.batch import RunningCandidate, run_batch
from stages.engine.budget import SearchBudget
from stages.engine.funds import Funds
from stages.engine.objective import Objective
from stages.engine.order import QuestionOrder
from stages.engine.policy import Policy
from stages.engine.stopping import EarlyStopper, InterimResult, Pruner, outlook_of
from stages.protocols import Brief, Evaluator, Ledger, Proposer, Status
from stages.records import Candidate, Projection, Proposal
from stages.settings import SearchSettings
from stages.slots import audit

ROUND = 3  # proposals at a time, unless a stage has its own size


@dataclass(frozen=True)
class Round:
    brief: Brief
    proposals: Sequence[Proposal]
    policy: Policy = field(default_factory=Policy)
    pruners: Sequence[Pruner] = ()  # one for each proposal, in place of the test against `stop_alpha`


@dataclass
class Search:
    """What the stages share: the candidates so far, and the means to make and score more."""

    proposer: Proposer
    evaluator: Evaluator
    ledger: Ledger
    settings: SearchSettings
    objective: Objective = field(default_factory=Objective)
    tokens: Callable[[], float] = lambda: 0  # all that the proposer has read and written so far
    seconds: Callable[[], float] = time.monotonic  # the clock of `search.hours`
    funds: Funds | None = None  # under `search.dollars`

    def __post_init__(self) -> None:
        self.seeds: list[Candidate] = []
        self.evolved: list[Candidate] = []
        self.order = QuestionOrder(self.evaluator.question_ids, self.evaluator.videos, self.settings.seed)
        self.budget = SearchBudget(
            self.settings, self.evaluator, self.objective, self.tokens, self.seconds, self.funds
        )
        self._spent_cap: str | None = None

    @property
    def candidates(self) -> list[Candidate]:
        """The seeds and the evolved candidates, in the order of their making."""
        return [*self.seeds, *self.evolved]

    @property
    def ended_by(self) -> str | None:
        """The cap that ran out before all the candidates were made, if one did."""
        return self._spent_cap if len(self.evolved) < self.settings.candidates else None

    def room(self, reserve: Callable[[float], float] = lambda _: 0) -> float:
        """How many more candidates the caps pay for, less the part of them that `reserve` keeps for later."""
        room = self.budget.room()
        if (room := room - reserve(room)) < 1:
            self._spent_cap = self.budget.limit
        return room

    def run_out(self) -> None:
        """Note that a cap ends the search, whatever room it seems to leave."""
        self._spent_cap = self.budget.tightest()

    def require_a_candidate(self) -> None:
        """Stop a search in which no proposal has succeeded so far."""
        is_unpaid = self.funds is not None and self.funds.left <= 0 and not self.evolved
        if all(candidate.failed for candidate in self.evolved) and not is_unpaid:
            reasons = "; ".join(dict.fromkeys(str(c.evaluation.failure) for c in self.evolved))
            raise NoProposalError(f"No proposal could be scored: {reasons or 'the proposer made none'}.")

    def score_seeds(self, proposals: Sequence[Proposal]) -> None:
        batch = [RunningCandidate(proposal) for proposal in _named_apart(proposals)]
        names = [running.proposal.name for running in batch]
        self.ledger.announce(Status("seed", None, names, None, self.settings.candidates + len(names)))
        run_batch(batch, self.budget.evaluate, self.order, self.objective, FAMILIES)
        self.budget.mark(0)
        for running in batch:
            self.seeds.append(Candidate(running.proposal, running.evaluation(), "seed"))
            self.ledger.record(self.seeds[-1])
        self.objective = self.objective.priced(self.settings.price_pp, self.seeds)
        self._keep_for_the_end()

    def run_round(self, brief: Brief, policy: Policy) -> list[Candidate]:
        return self.try_out([self.propose(brief, policy)])

    def propose(self, brief: Brief, policy: Policy) -> Round:
        if self.funds and not self.evolved:  # the warm-up's first round does not ask for room
            brief = replace(
                brief, slots=brief.slots[: int(max(1, min(len(brief.slots), self.budget.room())))]
            )
        if policy.priced:
            brief = replace(brief, price_pp=self.objective.price_pp)
        proposals = self.proposer.propose(brief)[: len(brief.slots)]
        asked = {"slots": brief.slots, "parents": brief.parents, "reference": brief.reference.name}
        given = {"readable": [candidate.name for candidate in brief.archive], "proposals": proposals}
        self.ledger.transcribe(brief.stage, {**asked, "charter": brief.charter, **given})
        return Round(brief, proposals, policy)

    def try_out(self, rounds: Sequence[Round]) -> list[Candidate]:
        self.record(candidates := self.evaluate(rounds))
        return candidates

    def evaluate(self, rounds: Sequence[Round]) -> list[Candidate]:
        """Check the rounds' proposals, and score those that pass in one batch. `record` must follow.

        A batch in which `search.dollars` runs out gives no candidates, and leaves no room for more.
        """
        batch: dict[RunningCandidate, Round] = {}
        for one in rounds:
            batch |= dict.fromkeys(self._start(one, len(self.evolved) + len(batch) + 1), one)
        self._announce([running.proposal.name for running in batch], [one.brief for one in rounds])
        try:
            run_batch(list(batch), self.budget.evaluate, self.order, self.objective, self.settings.families)
        except CapReachedError:
            return []
        return [self._judge(running, one) for running, one in batch.items()]

    def record(self, candidates: Iterable[Candidate]) -> None:
        for candidate in candidates:
            self.evolved.append(candidate)
            self.ledger.record(candidate)
        self.budget.mark(len(self.evolved))
        self._keep_for_the_end()

    def _keep_for_the_end(self) -> None:
        if self.funds:
            self.funds.keep_for(self.objective.ranked(self.seeds), self.objective.front(self.evolved))

    def _start(self, one: Round, first_number: int) -> Iterator[RunningCandidate]:
        """Give each proposal its number and the rule that stops it. A rejected one fails at once."""
        stopper = self._early_stopper(one)
        capped = one.policy.cap_may_cut and self.budget.caps_cost

        def should_stop(pruner: Pruner, running: RunningCandidate) -> bool:
            hopeless = stopper is not None and pruner(stopper.interim_result(running))
            return hopeless or (capped and not self.budget.can_finish(running))

        pruners = one.pruners or [self._is_hopeless] * len(one.proposals)
        for number, (proposal, pruner) in enumerate(zip(one.proposals, pruners, strict=True), first_number):
            yield RunningCandidate(
                replace(proposal, name=f"{number:03}-{_slug(proposal.name)}"),
                partial(should_stop, pruner) if stopper or capped else None,
                _rejection(proposal, one.brief),
            )

    def _early_stopper(self, one: Round) -> EarlyStopper | None:
        """None if the round's losers need full scores, as they do until some evolved candidate has one."""
        evolved, rival = self.objective.ranked(self.evolved), one.brief.reference
        if self.settings.stop_alpha is None or not (one.policy.stop_losers and evolved):
            return None
        if rival in self.seeds and not one.policy.rival_may_be_seed:
            rival = evolved[0]
        cost_cap = self.settings.select_under_frames
        return EarlyStopper(
            one.brief, one.policy, self.objective, self.order, rival, self.candidates, cost_cap
        )

    def _is_hopeless(self, result: InterimResult) -> bool:
        return result.chance < (self.settings.stop_alpha or 0)

    def _announce(self, names: Sequence[str], briefs: Sequence[Brief]) -> None:
        axes = ", ".join(brief.charter.axis.name for brief in briefs if brief.charter)
        champion = self.objective.ranked([briefs[0].reference, *self.seeds])[0]
        left = max(int(min(self.settings.candidates - len(self.evolved), self.budget.room())), len(names))
        self.ledger.announce(Status(briefs[0].stage, axes or None, names, champion, left))

    def _judge(self, running: RunningCandidate, one: Round) -> Candidate:
        """Add what its answers show: the verdict and, if the policy asks, its slot and the axis's test."""
        axis, reference = one.policy.axis, one.brief.reference
        candidate = Candidate(
            running.proposal,
            running.evaluation(),
            one.brief.stage,
            axis.name if axis else None,
            reference.name,
        )
        if candidate.failed:
            return candidate
        if running.stopped:
            seen = outlook_of(running, reference, self.order)
            projection = Projection(reference.score + seen.gain_pp, seen.stderr_pp)
            candidate = replace(candidate, stopped=True, projection=projection)
        parent = one.brief.parent_of(running.proposal)
        return replace(
            candidate,
            verdict=verdict(reference.scores_beside(candidate), candidate.scores),
            slot=audit(parent.usage_beside(candidate), candidate.usage) if one.policy.audited else None,
            off_axis=axis.objection(reference.usage_beside(candidate), candidate.usage) if axis else None,
        )


def round_sizes(count: int, room: Callable[[], float] = lambda: math.inf) -> Iterator[int]:
    """The sizes of the rounds that make up `count` candidates, for as long as there is room for any."""
    while (size := int(min(ROUND, count, room()))) > 0:
        count -= size
        yield size


def _slug(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name)[:48]


def _named_apart(seeds: Sequence[Proposal]) -> list[Proposal]:
    """The seeds under unique names. None starts with a digit, as the names of evolved candidates do."""
    named: dict[str, Proposal] = {}
    for seed in seeds:
        name = _slug(seed.name if seed.name[:1].isalpha() else f"seed-{seed.name}")
        while name in named:
            name += "+"
        named[name] = replace(seed, name=name)
    return list(named.values())


def _rejection(proposal: Proposal, brief: Brief) -> str | None:
    if proposal.parent not in brief.parents:
        return "its parent is not one that this stage allows"
    problems = violations(proposal.source)
    return f"the leak guard rejected it: {'; '.join(problems)}" if problems else None
