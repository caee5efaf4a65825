"""The one loop that every stage runs: propose, check, evaluate, record."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from analysis.verdicts import verdict
from harness.errors import ToolkitError
from harness.guard import violations
from harness.usage import FAMILIES
from stages.heat import Entry, run_heat
from stages.order import Order
from stages.overlap import overlap
from stages.plan import Plan
from stages.protocols import Brief, Evaluator, Ledger, Proposer, Status
from stages.records import Candidate, Projection, Proposal, ranked
from stages.settings import SearchSettings
from stages.slots import audit
from stages.stopping import Look, Pruner, Referee, outlook_of


@dataclass(frozen=True)
class Round:
    brief: Brief
    proposals: Sequence[Proposal]
    pruners: Sequence[Pruner] = ()  # one for each proposal, in place of the plain test


@dataclass
class Search:
    """What the stages share."""

    proposer: Proposer
    evaluator: Evaluator
    ledger: Ledger
    settings: SearchSettings
    seeds: list[Candidate] = field(default_factory=list)
    evolved: list[Candidate] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        return Plan.of(self.settings.candidates)

    @cached_property
    def order(self) -> Order:
        question_ids = self.evaluator.question_ids
        return Order(question_ids, getattr(self.evaluator, "videos", question_ids), self.settings.seed)

    def require_a_candidate(self) -> None:
        """Stop a search in which no proposal has succeeded so far."""
        if not ranked(self.evolved):
            reasons = "; ".join(dict.fromkeys(str(c.evaluation.failure) for c in self.evolved))
            raise ToolkitError(f"No proposal could be scored: {reasons or 'the proposer made none'}.")

    def score_seeds(self, proposals: Sequence[Proposal]) -> None:
        proposals = _named_apart(proposals)
        names = [proposal.name for proposal in proposals]
        self.ledger.announce(Status("seed", None, names, None, self.settings.candidates + len(names)))
        entries = [Entry(proposal) for proposal in proposals]
        run_heat(entries, self.evaluator, self.order, FAMILIES)
        for entry in entries:
            self.seeds.append(Candidate(entry.proposal, entry.evaluation(self.order), "seed"))
            self.ledger.record(self.seeds[-1])

    def run_round(self, brief: Brief) -> list[Candidate]:
        return self.try_out([self.propose(brief)])

    def propose(self, brief: Brief) -> Round:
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
        evaluate = partial(run_heat, list(briefs), self.evaluator, self.order, self.settings.families)
        if meanwhile:
            overlap(evaluate, meanwhile)
        else:
            evaluate()
        candidates = [_judge(entry, brief, self.order) for entry, brief in briefs.items()]
        for candidate in candidates:
            self.evolved.append(candidate)
            self.ledger.record(candidate)
        return candidates

    def _enter(self, one: Round, first_number: int) -> list[Entry]:
        referee = Referee.of(one.brief, self.order, [*self.seeds, *self.evolved], self.settings)
        pruners = one.pruners or [self._is_hopeless] * len(one.proposals)
        return [
            Entry(
                replace(proposal, name=f"{number:03}-{_slug(proposal.name)}"),
                partial(referee.should_stop, pruner) if referee else None,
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
        left = max(self.settings.candidates - len(self.evolved), len(names))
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


def _judge(entry: Entry, brief: Brief, order: Order) -> Candidate:
    """Add what the traces show: the verdict, the audited slot and the on-axis test."""
    axis, reference = brief.charter.axis if brief.charter else None, brief.reference
    candidate = Candidate(
        entry.proposal, entry.evaluation(order), brief.stage, axis.name if axis else None, reference.name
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
