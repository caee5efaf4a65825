"""What the scores in an archive say of each mechanism: a Bayesian linear model of the score.

One verdict is mostly noise. Candidates share mechanisms, though, so every score says something of
several, and the prior keeps a lucky one from counting for much.
"""

from collections.abc import Sequence
from math import log2, sqrt

import numpy as np
from numpy.typing import NDArray

from stages.proposers.builtin.library import MECHANISMS
from stages.proposers.builtin.recipe import Recipe
from stages.records import Candidate, Projection

Vector = NDArray[np.float64]

# In units of the archive's spread of scores. Most edits hurt, and in the paper's runs those on
# roles and pixels hurt most: see the probes of its three Video-MME searches.
_AXIS_PRIOR = {"multi_role": -0.6, "pixels": -0.6, "derived_state": -0.3, "wording": -0.3}
_DOUBLING = 0.25  # what twice the frames are usually worth
_PRICE = 0.3  # and what they must earn, or a search would find nothing else
_SETTING_SD = 0.5
_MIN_SPREAD_PP = 1.5
_FLIP_SHARE = 0.1  # of the answers, by an ordinary edit; it sets the noise of a score

_FEATURES: list[object] = [
    "level",
    "log2 count",
    *MECHANISMS,
    *(
        (m.name, key, value)
        for m in MECHANISMS.values()
        for key, values in m.settings.items()
        for value in values
    ),
]
_COLUMN = {feature: column for column, feature in enumerate(_FEATURES)}


class Beliefs:
    def __init__(self, archive: Sequence[tuple[Recipe, Candidate]]) -> None:
        """A stopped candidate counts with its projected score, and for less the less it was asked."""
        projections = [c.projection or Projection(c.score, 0) for _, c in archive]
        scores = np.array([projection.score for projection in projections])
        errors = np.square([projection.stderr_pp for projection in projections])
        self.spread_pp = sqrt(max(float(scores.var() - errors.mean()), _MIN_SPREAD_PP**2))
        self.doubling_price_pp = _PRICE * self.spread_pp
        prior_mean, prior_sd = np.zeros(len(_FEATURES)), np.full(len(_FEATURES), _SETTING_SD * self.spread_pp)
        for name, mechanism in MECHANISMS.items():
            prior_mean[_COLUMN[name]] = _AXIS_PRIOR.get(mechanism.axis, 0) * self.spread_pp
            prior_sd[_COLUMN[name]] = self.spread_pp
        prior_mean[:2] = scores.mean(), _DOUBLING * self.spread_pp
        prior_sd[:2] = 10 * self.spread_pp, self.spread_pp

        # What the sum of mechanisms leaves unexplained, their interactions, counts as noise too.
        n_questions = max(len(candidate.scores) for _, candidate in archive)
        noise = (100 * sqrt(_FLIP_SHARE / n_questions)) ** 2 + (self.spread_pp / 3) ** 2 + errors
        design = np.array([_features(recipe) for recipe, _ in archive])
        covariance = np.linalg.inv(design.T / noise @ design + np.diag(prior_sd**-2))
        self.mean: Vector = covariance @ (design.T / noise @ scores + prior_mean / prior_sd**2)
        self._root = np.linalg.cholesky(covariance)

    def draw(self, rng: np.random.Generator, boldness: float, *, hope_for_frames: bool) -> Vector:
        """One plausible set of effects, for Thompson sampling: an edit is tried as often as it may be best.

        Without `hope_for_frames`, more frames are worth at most what the scores show: a hope that
        fails costs twice the time, and hides what the mechanism beside it did.
        """
        effects = self.mean + boldness * self._root @ rng.standard_normal(len(self.mean))
        if not hope_for_frames:
            effects[1] = min(effects[1], self.mean[1])
        return effects


def predicted(effects: Vector, recipe: Recipe) -> float:
    """A recipe's score, in percent."""
    return float(effects @ _features(recipe))


def _features(recipe: Recipe) -> Vector:
    row = np.zeros(len(_FEATURES))
    row[:2] = 1, log2(recipe.count / 16)
    for part in recipe.parts:
        row[_COLUMN[part.name]] = 1
        for key, value in part.settings:
            if (column := _COLUMN.get((part.name, key, value))) is not None:
                row[column] = 1
    return row
