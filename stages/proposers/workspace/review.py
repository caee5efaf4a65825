"""Whether a harness is worth an evaluation. Each check raises WorkError with the reason why not."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from harness.guard import violations
from harness.syntax import parse_source
from harness.usage import Usage
from stages.proposers.constraints import Constraints
from stages.proposers.workspace.dry_runs import DryRun, DryRunner
from stages.proposers.workspace.files import WorkError
from stages.protocols import Brief
from stages.records import Candidate, Proposal
from stages.slots import Slot, audit

_SLOT_RULES = {
    "removal": "a removal must use a strict subset of its parent's families",
    "intensity": "an intensity change must keep its parent's families and move exactly one of their "
    "counters by 25% or more",
}


class Reviewer:
    def __init__(self, constraints: Constraints, dry_runner: DryRunner) -> None:
        self._constraints = constraints
        self._dry_runner = dry_runner

    def review(
        self, proposal: Proposal, brief: Brief, slot: Slot, known: Sequence[Proposal]
    ) -> tuple[Proposal, DryRun]:
        """The proposal and its dry run, if it passes.

        An allowed repeat of a `known` harness takes that one's exact source, so that its answers are reused.
        """
        source, parent = proposal.source, _parent(proposal, brief, slot)
        if problems := violations(source):
            raise WorkError(f"the guard rejects it: {'; '.join(problems[:6])}")
        twins = [other for other in known if _shape(other.source) == _shape(source)]
        for twin in twins:
            if twin is parent.proposal or not _may_repeat(twin, brief, slot):
                raise WorkError(f"its code is unchanged from {twin.name}, apart from comments and layout")
        source = twins[0].source if twins else source
        is_free = slot.kind == "free" and brief.charter is None
        if is_free and _shape(source, constants=False) == _shape(parent.proposal.source, constants=False):
            raise WorkError(f"it changes only constants of {parent.name}; a free slot changes a mechanism")
        dry_run = self._dry_runner.run(source)
        if dry_run.failure:
            raise WorkError(f"it fails in a dry run: {dry_run.failure}")
        self._check_families(dry_run.mean, slot)
        self._check_counters(source, parent, brief, slot)
        return replace(proposal, source=source), dry_run

    def _check_families(self, usage: Usage, slot: Slot) -> None:
        if outside := [name for name in usage.families if name not in self._constraints.families]:
            allowed = ", ".join(self._constraints.families) or "none"
            raise WorkError(f"it uses {', '.join(outside)}; the families of this search are {allowed}")
        if slot.kind == "removal" and slot.family in usage.families:
            raise WorkError(f"it still uses {slot.family}, which this slot removes")

    def _check_counters(self, source: str, parent: Candidate, brief: Brief, slot: Slot) -> None:
        def wrong_slot(before: Usage, after: Usage) -> str | None:
            return None if audit(before, after) == slot.kind else _SLOT_RULES[slot.kind]

        objection = self._dry_runner.clear_objection
        if slot.kind != "free" and (reason := objection(wrong_slot, source, parent, parent)):
            raise WorkError(reason)
        if brief.charter and (
            reason := objection(brief.charter.axis.objection, source, parent, brief.reference)
        ):
            raise WorkError(f"it is off the axis: {reason}")


def _parent(proposal: Proposal, brief: Brief, slot: Slot) -> Candidate:
    if slot.parent and proposal.parent != slot.parent:
        raise WorkError(f"its parent must be {slot.parent}")
    if proposal.parent not in brief.parents:
        raise WorkError(
            f"its parent {proposal.parent!r} is not allowed; give the full name of one that "
            f"leaderboard.tsv marks may_be_parent, such as {brief.reference.name}"
        )
    return brief.parent_of(proposal)


def _may_repeat(twin: Proposal, brief: Brief, slot: Slot) -> bool:
    """Whether the slot may be filled by an existing harness, as it may if it asks for a comparison.

    `clip_topk` without retrieval is `uniform`, and `uniform` with more frames may be `dense_uniform`.
    """
    scored = next((candidate for candidate in brief.archive if candidate.proposal is twin), None)
    if scored and scored.failed:
        return False
    if slot.kind != "free":
        return True
    outside = ("seed",) if brief.stage == "scale" else ("seed", "warm")
    return bool(brief.charter and scored and scored.stage in outside and scored is not brief.reference)


@lru_cache(maxsize=1024)
def _shape(source: str, *, constants: bool = True) -> str:
    """The code without comments, docstrings, layout and the names of classes; on request, without values."""
    try:
        tree = parse_source(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                del node.body[0]
            if isinstance(node, ast.ClassDef):
                node.name = ""
            if isinstance(node, ast.Constant) and not constants:
                node.value = None
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # a failed candidate of the archive
        return source
