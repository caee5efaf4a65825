"""The edits that can be made to a recipe."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

from stages.proposers.builtin.library import MECHANISMS
from stages.proposers.builtin.recipe import Part, Recipe


@dataclass(frozen=True)
class Move:
    result: Recipe
    name: str
    action: str  # completes "… should raise the score"
    axis: str | None = None


def additions(recipe: Recipe) -> Iterator[Move]:
    """Each mechanism that the recipe lacks, at each of its settings."""
    for name, mechanism in MECHANISMS.items():
        if name not in recipe.names:
            for values in product(*mechanism.settings.values()):
                part = Part.of(name, **dict(zip(mechanism.settings, values, strict=True)))
                action = f"Adding {name} ({mechanism.summary[0].lower()}{mechanism.summary[1:-1]})"
                yield Move(recipe.with_part(part), name, action, mechanism.axis)


def removals(recipe: Recipe) -> Iterator[Move]:
    for part in recipe.parts:
        if (result := recipe.without(part)) != recipe:
            yield Move(result, f"no_{part.name}", f"Removing {part.name}", part.mechanism.axis)


def retunings(recipe: Recipe) -> Iterator[Move]:
    """Each other value of each setting."""
    for part in recipe.parts:
        for key, values in part.mechanism.settings.items():
            for value in values:
                if (key, value) not in part.settings:
                    result = recipe.with_part(Part.of(part.name, **{**dict(part.settings), key: value}))
                    action = f"Setting {key} of {part.name} to {value}"
                    yield Move(result, f"{part.name}_{key}", action, part.mechanism.axis)


def resizings(recipe: Recipe, factors: Iterable[float] = (0.5, 2)) -> Iterator[Move]:
    for count in dict.fromkeys(max(1, round(recipe.count * factor)) for factor in factors):
        if count != recipe.count:
            action = f"Selecting {count} frames in place of {recipe.count}"
            yield Move(replace(recipe, count=count), f"count_{count}", action, "frame_budget")


def single_moves(recipe: Recipe) -> list[Move]:
    return [
        *additions(recipe),
        *removals(recipe),
        *retunings(recipe),
        *resizings(recipe, (0.25, 0.5, 0.75, 1.5, 2)),
    ]


def combination(recipe: Recipe, donor: Recipe, donor_name: str) -> Move:
    """The recipe with all that the donor has beyond a plain harness."""
    gifts = [part for part in donor.parts if part not in (*recipe.parts, *Recipe(1).parts)]
    for part in gifts:
        recipe = recipe.with_part(part)
    names = [part.name for part in gifts]
    return Move(recipe, "+".join(names), f"Taking {' and '.join(names)} from {donor_name}")


def then(first: Move, second: Move) -> Move:
    action = f"{first.action} and {second.action[0].lower()}{second.action[1:]}"
    return Move(second.result, f"{first.name}+{second.name}", action)
