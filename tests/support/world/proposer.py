"""The one proposer that every method gets. It holds no world, and reads only its briefs."""

import random
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from harness.usage import FAMILIES
from stages.axes import Axis, Charter
from stages.protocols import Edit
from stages.records import Proposal
from tests.support.world.designs import DOSES, FAMILY, MECHANISMS, N_VARIANTS, Part, parse

_TRIES = 20  # for an edit that is new and on its axis
_WRONG = 140  # wrong answers on view at which `Habits.fit` holds; it grows with their square root


@dataclass(frozen=True)
class Habits:
    """Chances for one proposal, calibrated with the world."""

    stray: float = 0.13  # of a parent other than the champion
    pass_over: float = 0.15  # for each champion, that it is never chosen as a parent
    rework: float = 0.45  # of rewriting a mechanism that the parent has
    drop: float = 0.07  # of taking one out
    borrow: float = 0.1  # of copying one from a leading harness in the archive
    reframe: float = 0.015  # of changing the frames along with a mechanism
    more: float = 0.7  # that a change of frames or dose is upward
    # Questions that a newly written part is fitted to, on average: blindfolded, trace, multimodal.
    fit: tuple[float, float, float] = (0.5, 0.75, 0.85)


class Proposer:
    def __init__(self, seed, feedback, habits=None):
        self.proposals = 0
        self._habits = habits or Habits()
        self._fit = self._habits.fit[("blindfolded", "trace", "multimodal").index(feedback)]
        self._rng = random.Random(seed)
        self._counts = np.random.default_rng([seed, 3])
        self._means = {}
        self._passed_over = {}

    def propose(self, brief):
        archive = {candidate.name: candidate for candidate in (*brief.archive, brief.reference)}
        known = {candidate.proposal.source for candidate in archive.values()}
        proposals = []
        for slot in brief.slots:
            parent = archive[slot.parent or self._parent(brief, archive)]
            for _ in range(_TRIES):
                design = self._edit(slot, parent, brief)
                off_axis = brief.charter and brief.charter.axis.objection(
                    _design(brief.reference).usage, design.usage
                )
                if design.source not in known and not off_axis:
                    break
            known.add(design.source)
            proposals.append(_proposal(slot.kind, design, parent))
        self.proposals += len(proposals)
        return proposals

    def nominate(self, nomination):
        """Its own axes are single families, drawn at random."""
        families = self._rng.sample(FAMILIES, min(nomination.free_form, len(FAMILIES)))
        axes = [*nomination.templates, *(Axis(f"free_{name}", name, (name,)) for name in families)]
        return [Charter(axis, axis.covers, "It is untried.", "Any.", "A loss.", 1.0) for axis in axes]

    def distil(self, brief, avoid):
        """The lines in which the branch's best differs from the backbone, less those to avoid."""
        base = _design(brief.reference)
        taken = [parse(edit.proposal.source) for edit in avoid]
        own = [c for c in brief.archive if c.name in brief.parents and c.name != brief.reference.name]
        for candidate in sorted(own, key=lambda c: (bool(c.off_axis), brief.parents.index(c.name))):
            theirs = _design(candidate)
            changes = {
                name: theirs.parts.get(name)
                for name in MECHANISMS
                if all(other.parts.get(name) == base.parts.get(name) for other in taken)
            }
            frames = theirs.frames if all(other.frames == base.frames for other in taken) else base.frames
            if (design := replace(base.with_parts(**changes), frames=frames)) != base:
                self.proposals += 1
                gain = candidate.verdict.gain_pp if candidate.verdict else 0.0
                return Edit(_proposal("edit", design, brief.reference), [candidate.name], gain)
        return None

    def _parent(self, brief, archive):
        """A suggested one if there are any. Else mostly the reference, or one near the head of the list."""
        rng, reference = self._rng, brief.reference.name
        if brief.suggested:
            return rng.choice(list(brief.suggested))
        others = [name for name in brief.parents if name != reference]
        if not others:
            return reference
        if brief.charter and reference in brief.parents:  # a branch also builds on its own best
            verdict = archive[others[0]].verdict
            return others[0] if (verdict and verdict.gain_pp > 0) or rng.random() < 0.4 else reference
        if reference not in self._passed_over:
            self._passed_over[reference] = (
                brief.reference.stage != "seed" and rng.random() < self._habits.pass_over
            )
        allowed = [reference, *others] if reference in brief.parents else others
        first, *rest = [name for name in allowed if not self._passed_over.get(name)] or allowed
        if not rest or rng.random() >= self._habits.stray:
            return first
        return rest[int(rng.expovariate(1 / 3)) % len(rest)]

    def _edit(self, slot, parent, brief):
        design, axis = _design(parent), brief.charter and brief.charter.axis
        if slot.kind == "removal":
            return design.with_parts(**{name: None for name in design.parts if FAMILY[name] == slot.family})
        if slot.kind == "intensity" and design.parts:
            return self._intensify(design, slot.family)
        if axis and axis.frames == "change":
            return design.with_frames(design.seen * self._rng.choice((1.5, 2, 3)) ** self._direction())
        child = self._change_mechanism(parent, (axis and axis.families) or FAMILIES, brief.archive)
        if axis:  # it must cost what its parent does
            return child.with_frames(design.usage.frames / child.passes)
        if self._rng.random() < self._habits.reframe:
            return child.with_frames(child.seen * 2 ** self._direction())
        return child

    def _intensify(self, design, family):
        family = family or self._rng.choice(list(design.usage.families))
        factor = 2 ** self._direction()
        if family == "retrieve":  # its use is the frames retrieved
            return design.with_frames(design.seen * factor)
        doses = {name: part.dose * factor for name, part in design.parts.items() if FAMILY[name] == family}
        return design.with_parts(
            **{
                name: design.parts[name]._replace(dose=int(dose))
                for name, dose in doses.items()
                if dose in DOSES
            }
        )

    def _change_mechanism(self, parent, families, archive):
        rng, habits, design = self._rng, self._habits, _design(parent)
        names = [name for name in MECHANISMS if FAMILY[name] in families]
        present = [name for name in names if name in design.parts]
        if rng.random() < habits.borrow:
            offers = [
                {name: part}
                for leader in self._leaders(archive, parent)
                for name, part in _design(leader).parts.items()
                if name in names and part != design.parts.get(name)
            ]
            if offers:
                return design.with_parts(**rng.choice(offers))
        draw = rng.random()
        if present and draw < habits.drop:
            return design.with_parts(**{rng.choice(present): None})
        absent = [name for name in names if name not in present]
        name = rng.choice(
            present if present and (draw < habits.drop + habits.rework or not absent) else absent
        )
        old = design.parts.get(name, Part())
        fitted = tuple(sorted({*old.fitted, *self._fitted(parent)}))
        return design.with_parts(**{name: Part(rng.randrange(N_VARIANTS), old.dose, fitted)})

    def _leaders(self, archive, parent):
        """The best six of those that were asked as many questions as the parent."""
        peers = [c for c in archive if len(c.evaluation.scores) >= max(1, len(parent.evaluation.scores))]
        for candidate in peers:
            if candidate not in self._means:
                scores = candidate.evaluation.scores
                self._means[candidate] = sum(scores.values()) / len(scores)
        return sorted(peers, key=self._means.get, reverse=True)[:6]

    def _fitted(self, parent):
        """Some of the questions that the brief shows the parent to get wrong."""
        wrong = sorted(key for key, score in parent.evaluation.scores.items() if not score)
        count = min(len(wrong), self._counts.poisson(self._fit * sqrt(len(wrong) / _WRONG)))
        return [int(key[1:]) for key in self._rng.sample(wrong, count)]

    def _direction(self):
        return 1 if self._rng.random() < self._habits.more else -1


def _design(candidate):
    return parse(candidate.proposal.source)


def _proposal(name, design, parent):
    """Its tags name each mechanism, and not the variant: two writings of one idea share a tag."""
    return Proposal(name, design.source, parent.name, "It should help.", tuple(sorted(design.parts)))
