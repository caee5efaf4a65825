"""Choosing among the possible edits, from nothing but what the brief holds."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import log2

import numpy as np

from stages.axes import FRAME_CHANGE, TEMPLATES, Axis, Charter
from stages.merging import collide
from stages.proposers.builtin import moves
from stages.proposers.builtin.beliefs import Beliefs, Vector, predicted
from stages.proposers.builtin.costs import Costs
from stages.proposers.builtin.moves import Move
from stages.proposers.builtin.recipe import Recipe, nearest_recipe, parse
from stages.proposers.constraints import Constraints
from stages.protocols import Brief, Edit, Nomination
from stages.records import Candidate, Proposal
from stages.slots import Slot, audit

WORDING = Axis("wording", "how the question is put, with the same frames and calls", (), needs_family=False)

_PARENTS = 3  # the best few are built on
_DONORS = 8
# How far each stage explores: the spread of the effects that it draws, as a share of their uncertainty.
_BOLDNESS = {"warm": 0.7, "probe": 0.5, "race": 0.5, "brsi": 0.5, "merge": 0.3, "scale": 0.3}


@dataclass(frozen=True)
class Option:
    parent: Candidate
    move: Move

    def proposal(self, purpose: str) -> Proposal:
        recipe, hypothesis = self.move.result, f"{self.move.action} {purpose}."
        return Proposal(
            self.move.name, recipe.source(), self.parent.name, hypothesis, tuple(sorted(recipe.names))
        )


Merit = Callable[[Option], float]
Recipes = dict[Candidate, Recipe]  # best first


class BuiltinProposer:
    """It remembers nothing between calls, so one branch learns nothing of another."""

    def __init__(self, constraints: Constraints) -> None:
        self._costs = Costs(constraints)
        self._constraints = constraints

    def propose(self, brief: Brief) -> list[Proposal]:
        recipes, beliefs = self._study(brief.archive)
        unranked = (c for c in brief.archive if not c.fully_scored and c.stage != "seed")
        tried = {*recipes.values(), *map(self._recipe, unranked)}
        axis = brief.charter.axis if brief.charter else None
        rng = np.random.default_rng(
            [self._constraints.seed, len(brief.archive), zlib.crc32(f"{brief.stage} {axis}".encode())]
        )
        parents = [candidate for candidate in recipes if candidate.name in brief.parents]
        favoured = [parent for parent in parents if parent.name in brief.suggested] or parents[:_PARENTS]
        proposals = []
        for slot in brief.slots:
            effects = beliefs.draw(rng, _BOLDNESS[brief.stage], hope_for_frames=axis is not None)
            merit = partial(self._net_promise, recipes, effects, beliefs.doubling_price_pp)
            if slot.kind != "free":
                parent = next(candidate for candidate in parents if candidate.name == slot.parent)
                options = self._for_slot(slot, parent, recipes[parent], merit)
            elif axis:
                options = self._on_axis(axis, brief.reference, parents, recipes, effects)
            else:
                options = self._best_first(_free_options(favoured, recipes), merit)
            # A removal that repeats a harness is still the contrast that was asked for, and costs nothing.
            if option := _first_new(options, set() if slot.kind == "removal" else tried):
                tried.add(option.move.result)
                purpose = "should raise the score" if slot.kind == "free" else "shows what that is worth"
                proposals.append(option.proposal(purpose))
        return proposals

    def nominate(self, nomination: Nomination) -> list[Charter]:
        recipes, beliefs = self._study(nomination.pool)
        backbone = nomination.pool[0]
        charters = []
        own = [WORDING] if nomination.templates else [*TEMPLATES, WORDING]
        for axis in [*nomination.templates, *own]:
            first = next(self._on_axis(axis, backbone, [backbone], recipes, beliefs.mean), None)
            gain = _gain(beliefs.mean, recipes[backbone], first.move.result) if first else 0.0
            first_edit = first.move.action if first else "None fits the backbone and the budgets"
            refutation = "Its candidates score no better than the backbone on average."
            charters.append(
                Charter(axis, axis.covers, _rationale(axis, nomination), first_edit, refutation, gain)
            )
        given = len(nomination.templates)
        chosen = sorted(charters[given:], key=lambda charter: -charter.predicted_pp)
        return charters[:given] + chosen[: nomination.free_form]

    def distil(self, brief: Brief, avoid: Sequence[Edit]) -> Edit | None:
        """The move that the branch's evidence favours, if possible of those that its candidates made."""
        if brief.charter is None:
            return None
        recipes, beliefs = self._study(brief.archive)
        backbone, base = brief.reference, recipes[brief.reference]
        axis = brief.charter.axis

        def sources(option: Option) -> list[str]:
            return [
                c.name
                for c, recipe in recipes.items()
                if c.axis and _shares(recipe, base, option.move.result)
            ]

        singles = [Option(backbone, move) for move in self._steps(axis, base)]
        # A pair of moves that ends in one change, such as a count halved twice, is as small an edit.
        pairs = (pair for pair in self._pairs(axis, backbone, base) if pair.move.result.parts == base.parts)
        for options in (filter(sources, chain(singles, pairs)), singles):
            for option in self._passing(axis, backbone, options, recipes, beliefs.mean):
                result = option.move.result
                clashes = (
                    collide(backbone.proposal.source, one.proposal.source, result.source()) for one in avoid
                )
                if result != base and not any(clashes):
                    proposal = option.proposal("carries the branch's mechanism")
                    return Edit(proposal, sources(option), _gain(beliefs.mean, base, result))
        return None

    def _recipe(self, candidate: Candidate) -> Recipe | None:
        if recipe := parse(candidate.proposal.source):
            return recipe
        return (
            None
            if candidate.failed
            else nearest_recipe(candidate.usage, self._constraints.limits.frames, self._constraints.kinds)
        )

    def _study(self, archive: Sequence[Candidate]) -> tuple[Recipes, Beliefs]:
        """The fully scored candidates' recipes, best first, and what all the scores say."""
        ranking = self._constraints.objective.ranked(archive)
        recipes = {candidate: recipe for candidate in ranking if (recipe := self._recipe(candidate))}
        stopped = {recipe: c for c in archive if c.stopped and (recipe := self._recipe(c))}
        # A repeat of a recipe has the same answers, so it is no further evidence.
        evidence = stopped | {recipe: candidate for candidate, recipe in recipes.items()}
        return recipes, Beliefs(list(evidence.items()))

    def _net_promise(self, recipes: Recipes, effects: Vector, price_pp: float, option: Option) -> float:
        cost = max(self._costs.estimated_cost(option.move.result), 1)
        return _promise(option, recipes, effects) - price_pp * log2(cost)

    def _on_axis(
        self, axis: Axis, backbone: Candidate, parents: Sequence[Candidate], recipes: Recipes, effects: Vector
    ) -> Iterator[Option]:
        """Single moves first. Pairs of moves follow, for when those have all been tried."""
        singles = (
            Option(p, move) for p in parents if not p.off_axis for move in self._steps(axis, recipes[p])
        )
        for options in (singles, self._pairs(axis, backbone, recipes[backbone])):
            yield from self._passing(axis, backbone, options, recipes, effects)

    def _passing(
        self, axis: Axis, backbone: Candidate, options: Iterable[Option], recipes: Recipes, effects: Vector
    ) -> Iterator[Option]:
        """Those that pass the axis's test whether or not the model is sure, the most promising first."""
        base = self._costs.dry_runs(recipes[backbone])
        for option in self._best_first(options, lambda option: _promise(option, recipes, effects)):
            if not any(map(axis.objection, base, self._costs.dry_runs(option.move.result))):
                yield option

    def _pairs(self, axis: Axis, parent: Candidate, recipe: Recipe) -> Iterator[Option]:
        for first in self._steps(axis, recipe):
            yield from (
                Option(parent, moves.then(first, second)) for second in self._steps(axis, first.result)
            )

    def _steps(self, axis: Axis, recipe: Recipe) -> Iterator[Move]:
        frames = self._costs.estimated_frames
        for move in moves.single_moves(recipe):
            if move.axis in _kindred(axis):
                yield move
                # A mechanism that adds passes stays on its axis if each pass shows fewer frames.
                if (
                    axis.frames == "keep"
                    and abs((factor := frames(recipe) / frames(move.result)) - 1) >= FRAME_CHANGE
                ):
                    yield from (moves.then(move, other) for other in moves.resizings(move.result, [factor]))

    def _for_slot(self, slot: Slot, parent: Candidate, recipe: Recipe, merit: Merit) -> Iterator[Option]:
        if slot.kind == "removal":
            result = recipe
            for part in recipe.parts:
                if slot.family in self._costs.families(part):
                    result = result.without(part)
            move = Move(result, f"no_{slot.family}", f"Removing all use of {slot.family}")
            return self._best_first([Option(parent, move)], merit)

        def best_first(changes: Iterable[Move]) -> Iterator[Option]:
            return self._best_first([Option(parent, move) for move in changes], merit)

        def passes_audit(option: Option) -> bool:
            return audit(self._costs.usage(recipe), self._costs.usage(option.move.result)) == "intensity"

        # Where no number moves one family alone, a mechanism that uses more or less of it may.
        numbers = [*moves.resizings(recipe), *moves.retunings(recipe)]
        audited = filter(passes_audit, chain(best_first(numbers), best_first(moves.single_moves(recipe))))
        return chain(audited, best_first(moves.single_moves(recipe)))

    def _best_first(self, options: Iterable[Option], merit: Merit) -> Iterator[Option]:
        ordered = sorted(options, key=merit, reverse=True)
        return (
            option
            for option in ordered
            if not self._is_idle(option) and self._costs.affordable(option.move.result)
        )

    def _is_idle(self, option: Option) -> bool:
        """Whether it adds what can do nothing without probabilities. What its parent has may stay."""
        if self._constraints.has_probabilities:
            return False
        needy = {part for part in option.move.result.parts if part.needs_probabilities}
        return bool(needy) and not needy <= set((self._recipe(option.parent) or Recipe(1)).parts)


def _free_options(parents: Sequence[Candidate], recipes: Recipes) -> Iterator[Option]:
    """Every change of mechanism, on its own and with the frames halved or doubled."""
    for parent in parents:
        recipe = recipes[parent]
        gifts = (moves.combination(recipe, recipes[donor], donor.name) for donor in list(recipes)[:_DONORS])
        for change in chain(moves.additions(recipe), moves.removals(recipe), gifts):
            if set(change.result.names) != set(recipe.names):
                yield Option(parent, change)
                for resizing in moves.resizings(change.result):
                    yield Option(parent, moves.then(change, resizing))


def _kindred(axis: Axis) -> list[str]:
    """The axes of the library whose mechanisms belong on this one: itself, or for a user's, its like."""
    if axis in (*TEMPLATES, WORDING):
        return [axis.name]
    alike = [
        other
        for other in TEMPLATES
        if set(other.families) & set(axis.families) or other.frames == axis.frames == "change"
    ]
    return [other.name for other in alike or [WORDING]]


def _first_new(options: Iterator[Option], tried: set[Recipe | None]) -> Option | None:
    return next((option for option in options if option.move.result not in tried), None)


def _gain(effects: Vector, before: Recipe, after: Recipe) -> float:
    return predicted(effects, after) - predicted(effects, before)


def _promise(option: Option, recipes: Recipes, effects: Vector) -> float:
    """The predicted score, with half of what the model leaves unexplained in the parent's."""
    unexplained = option.parent.score - predicted(effects, recipes[option.parent])
    return predicted(effects, option.move.result) + unexplained / 2


def _shares(recipe: Recipe, base: Recipe, edited: Recipe) -> bool:
    """Whether a recipe has made the change that leads from `base` to `edited`."""
    added, dropped = set(edited.parts) - set(base.parts), set(base.parts) - set(edited.parts)
    same_count = edited.count in (base.count, recipe.count)
    return same_count and added <= set(recipe.parts) and not dropped & set(recipe.parts)


def _rationale(axis: Axis, nomination: Nomination) -> str:
    facts = []
    for family in axis.families:
        evidence = nomination.report.families[family]
        if evidence.importance_pp is not None:
            facts.append(f"removing {family} moved the score by {evidence.importance_pp:+.1f} points")
        if evidence.ladder:
            facts.append(
                f"seeds gain up to {max(r.gain_pp for r in evidence.ladder):+.1f} points with {family}"
            )
    return f"In the warm-up, {' and '.join(facts)}." if facts else "The warm-up did not test it."
