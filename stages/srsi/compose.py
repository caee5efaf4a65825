"""COMPOSE: one edit of H0 for each axis, and a cell for every combination of them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import combinations

from analysis.stats.lattice import cells_of, factorial_contrast, gate_pick, interaction
from analysis.stats.verdicts import hits
from stages.engine.loop import Round, Search
from stages.engine.objective import Objective
from stages.engine.policy import Policy
from stages.merging import collide, excess, merge, merged_tags
from stages.protocols import Brief, Edit
from stages.records import Candidate, Proposal
from stages.srsi.race import Finisher

LATTICE = Policy(stop_losers=False, cap_may_cut=False)  # the contrasts need every cell's full score

_SHRINKS = 2  # times that an edit is sent back because it collides


def compose(search: Search, backbone: Candidate, finishers: Sequence[Finisher]) -> list[Candidate]:
    """The cells that could be built."""
    axes = dict(zip("abc", finishers, strict=False))
    edits: dict[str, Edit] = {}
    for letter, finisher in axes.items():
        if edit := _distil(search, finisher.branch.brief("compose", 1), list(edits.values())):
            edits[letter] = edit

    proposals, unbuilt = {}, {}
    for cell in cells_of("".join(axes))[1:]:
        base, edited = backbone.proposal.source, [edits[key].proposal.source for key in cell if key in edits]
        if len(edited) < len(cell):
            unbuilt[cell] = "the proposer found no edit for one of its axes"
        elif (source := merge(base, edited)) is None:
            unbuilt[cell] = "its edits collide"
        elif reason := excess(base, edited, source):
            unbuilt[cell] = reason
        else:
            proposals[cell] = _declare(cell, source, edits, axes, backbone, search.objective)
    brief = Brief("compose", [backbone], [backbone.name], backbone)
    candidates = search.try_out([Round(brief, list(proposals.values()), LATTICE)])
    cells = {"": backbone, **dict(zip(proposals, candidates, strict=False))}
    search.ledger.report("compose", {**_lattice_report(cells, axes, search.objective), "unbuilt": unbuilt})
    return candidates


def _distil(search: Search, brief: Brief, settled: Sequence[Edit]) -> Edit | None:
    """Ask for an edit that merges with the settled ones. If none does, the last one offered is returned."""
    base, edit = brief.reference.proposal.source, search.proposer.distil(brief, [])
    for _ in range(_SHRINKS):
        if edit is None or not any(
            collide(base, other.proposal.source, edit.proposal.source) for other in settled
        ):
            break
        edit = search.proposer.distil(brief, settled) or edit
    return edit


def _declare(
    cell: str,
    source: str,
    edits: Mapping[str, Edit],
    axes: Mapping[str, Finisher],
    backbone: Candidate,
    objective: Objective,
) -> Proposal:
    parts = [edits[letter] for letter in cell]
    origins = (
        f"{axes[letter].branch.name} from {', '.join(edits[letter].drawn_from) or 'its charter'}"
        for letter in cell
    )
    hypothesis = (
        f"{' with '.join(origins)} should move the score by {sum(e.expected_pp for e in parts):+.1f} points"
    )
    if len(cell) > 1:
        sources = [
            [c for c in objective.ranked(axes[k].branch.candidates) if c.name in edits[k].drawn_from]
            for k in cell
        ]
        hypothesis += f", and their interaction should be {_expected_sign(backbone, sources)}"
    mechanisms = merged_tags(backbone.proposal.mechanisms, [edit.proposal.mechanisms for edit in parts])
    return Proposal(f"cell_{cell}", source, backbone.name, hypothesis + ".", mechanisms)


def _expected_sign(backbone: Candidate, sources: Sequence[Sequence[Candidate]]) -> str:
    """The sign that the edits' interaction should have: a question that two of them fix is won only once."""
    flips = [hits(best_first[0].scores) - hits(backbone.scores) for best_first in sources if best_first]
    overlap = sum(one[one == other].sum() for one, other in combinations(flips, 2))
    return "negative" if overlap > 0 else "positive" if overlap < 0 else "nil"


def _lattice_report(
    cells: Mapping[str, Candidate], axes: Mapping[str, Finisher], objective: Objective
) -> dict[str, object]:
    scored = {cell: candidate for cell, candidate in cells.items() if not candidate.failed}
    letters = "".join(axes)
    percents = {cell: candidate.score for cell, candidate in scored.items()}
    scores = {cell: candidate.scores for cell, candidate in scored.items()}
    admitted = "".join(letter for letter, finisher in axes.items() if finisher.admitted)
    outcomes = {cell: (candidate.score, objective.cost(candidate)) for cell, candidate in scored.items()}
    return {
        "edits": {letter: finisher.branch.name for letter, finisher in axes.items()},
        "cells": {
            cell: {"candidate": c.name, **asdict(c.verdict)}
            for cell, c in scored.items()
            if cell and c.verdict
        },
        "factorial": {named: factorial_contrast(percents, letters, named) for named in cells_of(letters)[1:]},
        "interactions": {named: interaction(scores, named) for named in cells_of(letters) if len(named) > 1},
        "gate_pick": scored[gate_pick(outcomes, admitted)].name,
    }
