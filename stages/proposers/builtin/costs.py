"""What a recipe would cost, from a dry run of its source."""

from harness.runtime.dry_run import dry_run
from harness.usage import Usage
from stages.proposers.builtin.recipe import Part, Recipe
from stages.proposers.constraints import Constraints

_SURE, _UNSURE = 0.9, 0.4
_COUNT = 8
_POOL = 300  # frames; a search makes thousands of dry runs, whose time grows with the pool


class Costs:
    def __init__(self, terms: Constraints) -> None:
        self._terms = terms
        limits = terms.limits
        self._max_frames = terms.max_frames or limits.call_frames * limits.calls
        # Budgets would cut a recipe short, and hide that it overruns them.
        budgets = dict.fromkeys(("calls", "tool_calls", "renders"), 10_000)
        pool = min(limits.pool_frames, max(_POOL, min(self._max_frames, limits.call_frames)))
        self._unlimited = limits.model_copy(update={**budgets, "pool_frames": pool})
        self._confidences = (_SURE, _UNSURE) if terms.probabilities else (None,)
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
        """From each part's cost on its own, which spares a dry run for each of a thousand options."""
        plain = self.usage(Recipe(_COUNT)).frames  # fewer than the count on a clip of a few frames
        return recipe.count * max(
            0.25, 1 + sum(self._alone(part).frames / plain - 1 for part in recipe.parts)
        )

    def affordable(self, recipe: Recipe) -> bool:
        """Whether it keeps within every budget, and within the search space."""
        limits = self._terms.limits
        return (
            self._suits_the_task(recipe)
            and recipe.count <= limits.call_frames
            and all(
                usage.frames <= self._max_frames
                and usage.calls <= limits.calls
                and usage.tool_calls <= limits.tool_calls
                and usage.render <= limits.renders
                and set(usage.families) <= set(self._terms.families)
                for usage in self.dry_runs(recipe)
            )
        )

    def _suits_the_task(self, recipe: Recipe) -> bool:
        return all(part.mechanism.suits(self._terms.kinds) for part in recipe.parts)

    def _alone(self, part: Part) -> Usage:
        return self.usage(Recipe(_COUNT).with_part(part))

    def dry_runs(self, recipe: Recipe) -> list[Usage]:
        """Its cost on a question on which the model is sure, and on one on which it is not.

        An executor without probabilities is always sure.
        """
        if recipe not in self._runs:
            # A mechanism for another kind would crash here; it is never affordable, but is priced.
            kind = self._terms.kinds[0] if self._suits_the_task(recipe) else "choice"
            self._runs[recipe] = [
                dry_run(recipe.source(), self._unlimited, share, kind=kind, clip=self._terms.clip)
                for share in self._confidences
            ]
        return self._runs[recipe]
