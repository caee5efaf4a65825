"""The three things that an agent is asked for, and how each is read back from its files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from stages.axes import TEMPLATES, Axis, Charter
from stages.merging import collide, restructures
from stages.proposers.workspace.files import Files, WorkError, clipped
from stages.proposers.workspace.forms import CandidateForm, CharterForm, EditForm, parsed, read_json
from stages.proposers.workspace.review import Reviewer
from stages.protocols import Brief, Edit, Nomination
from stages.records import Proposal
from stages.slots import Slot

T = TypeVar("T")

_CHARTERS = "out/charters.json"
_MAX_CHARTERS = 24
_FEWEST_AXES = 2  # a race needs two


@dataclass
class ReviewedWork(Generic[T]):
    """What an agent handed in, sorted into what is accepted and why the rest is not."""

    accepted: list[T] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # on what was accepted
    reasons: list[str] = field(default_factory=list)  # why the rest was not
    has_warning: bool = False  # among the remarks

    def accept(self, item: T, remark: str, is_warning: bool = False) -> None:
        self.has_warning |= is_warning
        self.accepted.append(item)
        self.remarks.append(remark)

    @contextmanager
    def judging(self, place: str) -> Iterator[None]:
        try:
            yield
        except WorkError as error:
            self.reasons.append(clipped(f"{place}: {error}", 1200))


def read_proposals(files: Files, brief: Brief, reviewer: Reviewer) -> ReviewedWork[Proposal]:
    work: ReviewedWork[Proposal] = ReviewedWork()
    archived = [candidate.proposal for candidate in brief.archive]
    for number, slot in enumerate(brief.slots, 1):
        with work.judging(f"slot {number}"):
            source, path = files.text(f"out/{number}.py"), f"out/{number}.json"
            form = parsed(CandidateForm, read_json(files, path), path)
            proposal = Proposal(form.name, source, form.parent, form.hypothesis, form.mechanisms)
            proposal, dry_run = reviewer.review(proposal, brief, slot, [*archived, *work.accepted])
            work.accept(proposal, f"slot {number}: passes. Dry run: {dry_run}", dry_run.has_warning)
    return work


def read_edit(files: Files, brief: Brief, avoid: Sequence[Edit], reviewer: Reviewer) -> ReviewedWork[Edit]:
    work: ReviewedWork[Edit] = ReviewedWork()
    backbone = brief.reference
    with work.judging("the edit"):
        source = files.text("out/edit.py")
        form = parsed(EditForm, read_json(files, "out/edit.json"), "out/edit.json")
        own = [candidate.name for candidate in brief.archive if candidate.axis]
        if strangers := [name for name in form.drawn_from if name not in own]:
            raise WorkError(f"drawn_from names {strangers[0]!r}; this branch has {', '.join(own) or 'none'}")
        if restructures(backbone.proposal.source, source):
            raise WorkError(
                "it restructures H0, keeping under half of its lines, so COMPOSE would refuse to build it; "
                f"start again from {backbone.name} and change only the lines that the mechanism needs"
            )
        proposal = Proposal("edit", source, backbone.name, form.hypothesis, form.mechanisms)
        proposal, dry_run = reviewer.review(proposal, brief, Slot(), [backbone.proposal])
        for number, other in enumerate(avoid, 1):
            if collide(backbone.proposal.source, other.proposal.source, source):
                raise WorkError(
                    f"it changes lines that settled/{number}.diff changes too, or defines a name that it "
                    "defines; leave its lines and names alone"
                )
        edit = Edit(proposal, list(dict.fromkeys(form.drawn_from)), form.expected_pp)
        work.accept(edit, f"the edit: passes. Dry run: {dry_run}", dry_run.has_warning)
    return work


def read_charters(files: Files, nomination: Nomination, families: Sequence[str]) -> ReviewedWork[Charter]:
    work: ReviewedWork[Charter] = ReviewedWork()
    with work.judging("the charters"):
        entries = read_json(files, _CHARTERS)
        if not isinstance(entries, list) or len(entries) > _MAX_CHARTERS:
            raise WorkError(f"{_CHARTERS} must be a list, with one object for each axis")
        for number, entry in enumerate(entries, 1):
            with work.judging(f"charter {number}"):
                form = parsed(CharterForm, entry, _CHARTERS)
                axis = _axis(form, nomination, [charter.axis for charter in work.accepted], families)
                charter = Charter(axis, **form.model_dump(exclude={"axis", "test"}))
                work.accept(charter, f"charter {number} ({axis.name}): passes")
        if lack := _lacking(work.accepted, nomination):
            raise WorkError(lack)
    return work


def _lacking(charters: Sequence[Charter], nomination: Nomination) -> str | None:
    """What the charters are sent back for. If it is never made up, the search uses plain ones."""
    written = {charter.axis for charter in charters}
    if missing := [axis.name for axis in nomination.templates if axis not in written]:
        return f"there is none for {', '.join(missing)}"
    fewest = min(_FEWEST_AXES, len(nomination.templates) + nomination.free_form)
    return f"there must be at least {fewest}" if len(written) < fewest else None


def _axis(form: CharterForm, nomination: Nomination, taken: list[Axis], families: Sequence[str]) -> Axis:
    if any(axis.name == form.axis for axis in taken):
        raise WorkError(f"{form.axis} has a charter already")
    if template := next((axis for axis in nomination.templates if axis.name == form.axis), None):
        return template
    if sum(axis not in nomination.templates for axis in taken) >= nomination.free_form:
        raise WorkError(f"{form.axis!r} is not a given axis, and there is room for no more of your own")
    reserved = [axis.name for axis in TEMPLATES]
    if form.axis in reserved or not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", form.axis):
        raise WorkError(f"name your axis in up to 32 of a-z, 0-9 and _, and not {', '.join(reserved)}")
    if form.test is None:
        raise WorkError(f"{form.axis} is an axis of your own, so it needs a `test`")
    if unknown := sorted({*form.test.families, *form.test.also} - set(families)):
        raise WorkError(f"its test names {', '.join(unknown)}; the families are {', '.join(families)}")
    if form.test.needs_family and not form.test.families:
        raise WorkError("no edit can pass a test that needs a family and names none")
    return Axis(form.axis, **form.test.model_dump())
