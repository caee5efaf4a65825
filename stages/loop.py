"""The one loop that every stage runs: propose, check, evaluate, record."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from analysis.verdicts import verdict
from harness.errors import ToolkitError
from harness.guard import violations
from stages.plan import Plan
from stages.protocols import Batch, Brief, Evaluator, Ledger, Proposer, Status
from stages.records import Candidate, Evaluation, Proposal, ranked
from stages.settings import SearchSettings
from stages.slots import audit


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

    def require_a_candidate(self) -> None:
        """Stop a search in which no proposal has succeeded so far."""
        if not ranked(self.evolved):
            reasons = "; ".join(dict.fromkeys(str(c.evaluation.failure) for c in self.evolved))
            raise ToolkitError(f"No proposal could be scored: {reasons or 'the proposer made none'}.")

    def score_seeds(self, proposals: Sequence[Proposal]) -> None:
        proposals = _named_apart(proposals)
        names = [proposal.name for proposal in proposals]
        self.ledger.announce(Status("seed", None, names, None, self.settings.candidates + len(names)))
        for proposal, evaluation in zip(proposals, self._evaluate(proposals), strict=True):
            self.seeds.append(Candidate(proposal, evaluation, "seed"))
            self.ledger.record(self.seeds[-1])

    def run_round(self, brief: Brief) -> list[Candidate]:
        proposals = self.proposer.propose(brief)[: len(brief.slots)]
        asked = {"slots": brief.slots, "parents": brief.parents, "reference": brief.reference.name}
        given = {"readable": [candidate.name for candidate in brief.archive], "proposals": proposals}
        self.ledger.transcribe(brief.stage, {**asked, "charter": brief.charter, **given})
        return self.try_out(proposals, brief)

    def try_out(self, proposals: Sequence[Proposal], brief: Brief) -> list[Candidate]:
        """Check proposals, evaluate together those that pass, and record them all."""
        proposals = [self._numbered(proposal, offset) for offset, proposal in enumerate(proposals, 1)]
        self._announce(proposals, brief)
        rejections = {proposal: _rejection(proposal, brief) for proposal in proposals}
        accepted = [proposal for proposal in proposals if not rejections[proposal]]
        evaluations = dict(zip(accepted, map(self._within_space, self._evaluate(accepted)), strict=True))
        candidates = [
            _judge(proposal, evaluations.get(proposal) or Evaluation(failure=rejections[proposal]), brief)
            for proposal in proposals
        ]
        for candidate in candidates:
            self.evolved.append(candidate)
            self.ledger.record(candidate)
        return candidates

    def _evaluate(self, proposals: Sequence[Proposal]) -> list[Evaluation]:
        question_ids = self.evaluator.question_ids
        return self.evaluator.evaluate([Batch(proposal.source, question_ids) for proposal in proposals])

    def _within_space(self, evaluation: Evaluation) -> Evaluation:
        used = {family for usage in evaluation.usages.values() for family in usage.families}
        if outside := sorted(used - set(self.settings.families)):
            return Evaluation(failure=f"it uses {', '.join(outside)}, outside the search space")
        return evaluation

    def _numbered(self, proposal: Proposal, offset: int) -> Proposal:
        return replace(proposal, name=f"{len(self.evolved) + offset:03}-{_slug(proposal.name)}")

    def _announce(self, proposals: Sequence[Proposal], brief: Brief) -> None:
        axis = brief.charter.axis.name if brief.charter else None
        champion = ranked([brief.reference, *self.seeds])[0]
        left = max(self.settings.candidates - len(self.evolved), len(proposals))
        self.ledger.announce(
            Status(brief.stage, axis, [proposal.name for proposal in proposals], champion, left)
        )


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


def _judge(proposal: Proposal, evaluation: Evaluation, brief: Brief) -> Candidate:
    """Add what the traces show: the verdict, the audited slot and the on-axis test."""
    axis = brief.charter.axis if brief.charter else None
    candidate = Candidate(
        proposal, evaluation, brief.stage, axis.name if axis else None, brief.reference.name
    )
    if candidate.failed:
        return candidate
    parent = next(other for other in brief.archive if other.name == proposal.parent)
    return replace(
        candidate,
        verdict=verdict(brief.reference.scores, candidate.scores),
        slot=audit(parent.usage, candidate.usage) if brief.stage == "warm" else None,
        off_axis=axis.objection(brief.reference.usage, candidate.usage) if axis else None,
    )
