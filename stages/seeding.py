"""Which harnesses a search starts from, unless the user names them."""

from dataclasses import replace
from itertools import chain, zip_longest

from harness.runtime.dry_run import ClipShape, dry_run
from harness.seeds import seed_source
from stages.proposers.builtin.costs import Costs
from stages.proposers.builtin.library import MECHANISMS
from stages.proposers.builtin.recipe import Part, Recipe
from stages.proposers.constraints import Constraints
from stages.records import Proposal

_UNSURE = 0.4  # so that a seed takes every path that it has


def default_seeds(constraints: Constraints) -> list[Proposal]:
    """Those of the paper's six that lie in the search space.

    A space of one or two families starts from three simple seeds and two of its own.
    """

    limits, families = constraints.limits, set(constraints.families)

    def seeds(*names: str) -> list[Proposal]:
        return [Proposal(name, seed_source(name, limits.frames)) for name in names]

    if len(constraints.families) <= 2:
        return seeds("uniform", "block_center", "clip_topk") + _own_seeds(constraints)
    survey = "tool_survey" if "perceive" in families else "dense_uniform"
    six = seeds("uniform", "clip_topk", "reflect_loop", survey, "debate_pair", "memo_multiturn")
    return [
        seed
        for seed in six
        if set(dry_run(seed.source, limits, _UNSURE, clip=constraints.clip).families) <= families
    ]


def _own_seeds(constraints: Constraints) -> list[Proposal]:
    """The library's first mechanisms for each family in turn, each on its own."""
    # A resumed search must choose the same ones, so the choice goes by the settings alone.
    costs = Costs(replace(constraints, clip=ClipShape(), probabilities=True))
    # `best_matches` is `clip_topk` by another name.
    recipes = {
        name: Recipe(constraints.limits.frames).with_part(Part.of(name))
        for name in MECHANISMS
        if name != "best_matches"
    }
    usable = [name for name, recipe in recipes.items() if costs.affordable(recipe)]
    by_family = (
        [name for name in usable if family in costs.usage(recipes[name]).families]
        for family in constraints.families
    )
    names = list(dict.fromkeys(filter(None, chain(*zip_longest(*by_family)))))
    return [Proposal(name, recipes[name].source()) for name in names[:2]]
