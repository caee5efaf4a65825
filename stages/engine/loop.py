"""The one loop that every stage runs: propose, check, evaluate, record."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import log2

from analysis.stats.verdicts import verdict
from harness.errors import DeadEndError
from harness.guard import violations
from harness.usage import FAMILIES
from stages.engine.batch import Entry, run_heat
from stages.engine.budget import Budget
from stages.engine.order import Order
from stages.engine.overlap import overlap
from stages.engine.plan import MIN_CANDIDATES, ROUND, Plan
from stages.engine.stopping import Look, Pruner, Referee, outlook_of
from stages.engine.tables import TraceStore
from stages.protocols import Brief, Evaluator, Ledger, Proposer, Status
from stages.records import Candidate, Projection, Proposal, ranked
from stages.settings import SearchSettings
from stages.slots import audit

_SCALED_COST = 8  # what a candidate of SCALE is expected to cost, in earlier ones


@dataclass(frozen=True)
class Round:
    brief: Brief
    proposals: Sequence[Proposal]
    pruners: Sequence[Pruner] = ()  # one for each proposal, in place of the plain test
    in_full: bool = False  # whether losers' scores are needed too


@dataclass
class Search:
    """What the stages share."""

    proposer: Proposer
    evaluator: Evaluator
    ledger: Ledger
    settings: SearchSettings
    seeds: list[Candidate] = field(default_factory=list)
    evolved: list[Candidate] = field(default_factory=list)
    tokens: Callable[[], float] = lambda: 0  # all that the proposer has read and written so far
    seconds: Callable[[], float] = time.monotonic  # the clock of `search.hours`

    def __post_init__(self) -> None:
        self.budget = Budget(self.settings, self.evaluator, self.tokens, self.seconds)
        self._spent_cap: str | None = None
        self._traces = TraceStore()

    @property
    def plan(self) -> Plan:
        """Under a cap it follows what candidates turn out to cost. MERGE gets whatever the others leave."""
        most = self.settings.candidates - self.settings.n_scaled
        affordable = max(MIN_CANDIDATES, len(self.evolved) + self.room())
        plan = Plan.of(int(min(most, self.settings.n_opening, affordable)))
        return replace(plan, merge=plan.merge + most - plan.total)

    def room(self, *, reserve: bool = True) -> float:
        """The candidates that the caps still pay for, less a reserve for SCALE of at most a third of all."""
        room = self.budget.room()
        kept = min(_SCALED_COST * self.settings.n_scaled, (len(self.evolved) + room) / 3)
        if (room := room - kept if reserve else room) < 1:
            self._spent_cap = self.budget.limit
        return room

    @property
    def ended_by(self) -> str | None:
        """The cap that ran out before all the candidates were made, if one did."""
        return self._spent_cap if len(self.evolved) < self.settings.candidates else None

    def rounds(self, count: int, *, reserve: bool = True) -> Iterator[int]:
        """The sizes of the rounds that make up `count` candidates, while the caps pay for them."""
        while (size := int(min(ROUND, count, self.room(reserve=reserve)))) > 0:
            count -= size
            yield size

    def merit(self, candidate: Candidate) -> float:
        """Its score less the price of its frames, by which the stages before SCALE choose."""
        return candidate.score - self.settings.price_pp * log2(max(candidate.usage.frames, self._free_frames))

    def standing(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Those with a full score, by merit."""
        return sorted(ranked(candidates), key=self.merit, reverse=True)

    @cached_property
    def _free_frames(self) -> float:
        """Showing less than the cheapest seed earns nothing, or the search could end up blind."""
        return max(1, min(seed.usage.frames for seed in ranked(self.seeds)))

    @cached_property
    def order(self) -> Order:
        question_ids = self.evaluator.question_ids
        return Order(question_ids, getattr(self.evaluator, "videos", question_ids), self.settings.seed)

    def require_a_candidate(self) -> None:
        """Stop a search in which no proposal has succeeded so far."""
        if all(candidate.failed for candidate in self.evolved):
            reasons = "; ".join(dict.fromkeys(str(c.evaluation.failure) for c in self.evolved))
            raise DeadEndError(f"No proposal could be scored: {reasons or 'the proposer made none'}.")

    def score_seeds(self, proposals: Sequence[Proposal]) -> None:
        proposals = _named_apart(proposals)
        names = [proposal.name for proposal in proposals]
        self.ledger.announce(Status("seed", None, names, None, self.settings.candidates + len(names)))
        entries = [Entry(proposal) for proposal in proposals]
        run_heat(entries, self.budget, self.order, FAMILIES)
        self.budget.mark(0)
        for entry in entries:
            self.seeds.append(Candidate(entry.proposal, entry.evaluation(self.order, self._traces), "seed"))
            self.ledger.record(self.seeds[-1])

    def run_round(self, brief: Brief) -> list[Candidate]:
        return self.try_out([self.propose(brief)])

    def propose(self, brief: Brief) -> Round:
        if brief.stage in ("warm", "merge"):
            brief = replace(brief, price_pp=self.settings.price_pp)
        proposals = self.proposer.propose(brief)[: len(brief.slots)]
        asked = {"slots": brief.slots, "parents": brief.parents, "reference": brief.reference.name}
        given = {"readable": [candidate.name for candidate in brief.archive], "proposals": proposals}
        self.ledger.transcribe(brief.stage, {**asked, "charter": brief.charter, **given})
        return Round(brief, proposals)

    def try_out(
        self, rounds: Sequence[Round], meanwhile: Callable[[], None] | None = None
    ) -> list[Candidate]:
        """Check the rounds' proposals, evaluate together those that pass, and record them all.

        `meanwhile` runs in this thread while another evaluates, and ends before anything is recorded.
        """
        briefs: dict[Entry, Brief] = {}
        for one in rounds:
            briefs |= dict.fromkeys(self._enter(one, len(self.evolved) + len(briefs) + 1), one.brief)
        self._announce([entry.proposal.name for entry in briefs], [one.brief for one in rounds])
        evaluate = partial(run_heat, list(briefs), self.budget, self.order, self.settings.families)
        if meanwhile:
            overlap(evaluate, meanwhile)
        else:
            evaluate()
        candidates = [_judge(entry, brief, self.order, self._traces) for entry, brief in briefs.items()]
        for candidate in candidates:
            self.evolved.append(candidate)
            self.ledger.record(candidate)
        self.budget.mark(len(self.evolved))
        return candidates

    def _enter(self, one: Round, first_number: int) -> list[Entry]:
        referee = Referee.of(one.brief, self.order, [*self.seeds, *self.evolved], self.settings)
        pruners = one.pruners or [self._is_hopeless] * len(one.proposals)
        # The lattice needs every cell whole.
        capped = self.settings.total_frames is not None and one.brief.stage != "compose"
        judge = None if one.in_full else referee

        def should_stop(pruner: Pruner, entry: Entry) -> bool:
            hopeless = judge is not None and judge.should_stop(pruner, entry)
            return hopeless or (capped and not self.budget.can_finish(entry))

        return [
            Entry(
                replace(proposal, name=f"{number:03}-{_slug(proposal.name)}"),
                partial(should_stop, pruner) if judge or capped else None,
                _rejection(proposal, one.brief),
            )
            for number, (proposal, pruner) in enumerate(
                zip(one.proposals, pruners, strict=True), first_number
            )
        ]

    def _is_hopeless(self, look: Look) -> bool:
        return look.chance < (self.settings.stop_alpha or 0)

    def _announce(self, names: Sequence[str], briefs: Sequence[Brief]) -> None:
        axes = ", ".join(brief.charter.axis.name for brief in briefs if brief.charter)
        champion = ranked([briefs[0].reference, *self.seeds])[0]
        left = max(int(min(self.settings.candidates - len(self.evolved), self.budget.room())), len(names))
        self.ledger.announce(Status(briefs[0].stage, axes or None, names, champion, left))


def _slug(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name)[:48]


def _named_apart(seeds: Sequence[Proposal]) -> list[Proposal]:
    """Names are keys. An earlier search's champion has one that this search could give again."""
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


def _judge(entry: Entry, brief: Brief, order: Order, store: TraceStore) -> Candidate:
    """Add what the traces show: the verdict, the audited slot and the on-axis test."""
    axis = brief.charter.axis if brief.charter and brief.stage != "scale" else None
    reference = brief.reference
    candidate = Candidate(
        entry.proposal,
        entry.evaluation(order, store),
        brief.stage,
        axis.name if axis else None,
        reference.name,
    )
    if candidate.failed:
        return candidate
    if entry.stopped:
        seen = outlook_of(entry, reference, order)
        projection = Projection(reference.score + seen.gain_pp, seen.stderr_pp)
        candidate = replace(candidate, stopped=True, projection=projection)
    parent = brief.parent_of(entry.proposal)
    return replace(
        candidate,
        verdict=verdict(reference.scores_beside(candidate), candidate.scores),
        slot=audit(parent.usage_beside(candidate), candidate.usage) if brief.stage == "warm" else None,
        off_axis=axis.objection(reference.usage_beside(candidate), candidate.usage) if axis else None,
    )
