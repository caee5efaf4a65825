"""What a recipe would cost, from a dry run of its source."""

from collections.abc import Callable
from operator import attrgetter

from harness.runtime.dry_run import dry_run
from harness.usage import Usage
from stages.proposers.builtin.recipe import Part, Recipe
from stages.proposers.constraints import Constraints

_SURE, _UNSURE = 0.9, 0.4
_COUNT = 8
_POOL = 300  # frames; a search makes thousands of dry runs, whose time grows with the pool


class Costs:
    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints
        limits = constraints.limits
        self._max_frames = constraints.max_frames or limits.call_frames * limits.calls
        # Budgets would cut a recipe short, and hide that it overruns them.
        budgets = dict.fromkeys(("calls", "tool_calls", "renders"), 10_000)
        pool = min(limits.pool_frames, max(_POOL, min(self._max_frames, limits.call_frames)))
        self._unlimited = limits.model_copy(update={**budgets, "pool_frames": pool})
        self._confidences = (_SURE, _UNSURE) if constraints.probabilities else (None,)
        self._runs: dict[Recipe, list[Usage]] = {}
        self._means: dict[Recipe, Usage] = {}

    def usage(self, recipe: Recipe) -> Usage:
        """The mean of its dry runs."""
        if recipe not in self._means:
            self._means[recipe] = Usage.mean(self.dry_runs(recipe))
        return self._means[recipe]

    def families(self, part: Part) -> set[str]:
        return set(self._alone(part).families)

    def estimated_frames(self, recipe: Recipe) -> float:
        return self._estimate(recipe, attrgetter("frames"))

    def estimated_cost(self, recipe: Recipe) -> float:
        """By the search's objective, in units of what a plain harness pays for each frame that it selects."""
        objective = self._constraints.objective
        return self._estimate(recipe, lambda usage: max(objective.cost_of(usage), objective.least_cost))

    def _estimate(self, recipe: Recipe, measure: Callable[[Usage], float]) -> float:
        """From each part's dry run on its own, which spares one for each of a thousand options."""
        plain = measure(self.usage(Recipe(_COUNT)))
        added = sum(measure(self._alone(part)) / plain - 1 for part in recipe.parts)
        return recipe.count * max(0.25, 1 + added)

    def affordable(self, recipe: Recipe) -> bool:
        """Whether it keeps within every budget, and within the search space."""
        limits = self._constraints.limits
        return (
            self._suits_the_task(recipe)
            and recipe.count <= limits.call_frames
            and all(
                usage.frames <= self._max_frames
                and usage.calls <= limits.calls
                and usage.tool_calls <= limits.tool_calls
                and usage.render <= limits.renders
                and set(usage.families) <= set(self._constraints.families)
                for usage in self.dry_runs(recipe)
            )
        )

    def _suits_the_task(self, recipe: Recipe) -> bool:
        return all(part.mechanism.suits(self._constraints.kinds) for part in recipe.parts)

    def _alone(self, part: Part) -> Usage:
        return self.usage(Recipe(_COUNT).with_part(part))

    def dry_runs(self, recipe: Recipe) -> list[Usage]:
        """Its cost on a question on which the model is sure, and on one on which it is not.

        An executor without probabilities is always sure.
        """
        if recipe not in self._runs:
            # A mechanism for another kind would crash here; it is never affordable, but is priced.
            kind = self._constraints.kinds[0] if self._suits_the_task(recipe) else "choice"
            self._runs[recipe] = [
                dry_run(recipe.source(), self._unlimited, share, kind=kind, clip=self._constraints.clip)
                for share in self._confidences
            ]
        return self._runs[recipe]
