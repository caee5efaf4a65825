"""Estimates that pool related harnesses, since one verdict is mostly noise."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from analysis.stats.intervals import Array

_EFFECT_SDS_PP = np.geomspace(0.5, 16, 11)  # the spread of edits' effects, all equally likely beforehand
_MEAN_EFFECT = -0.5  # in such spreads: most edits hurt, so one has to earn its place
DOUBLING_PP = 0.65  # what twice the frames were worth in the paper
_DOUBLING_SD_PP = 1.0
_ANY_LEVEL_PP = 100
_OWN_SHARE = 0.2  # of what a model leaves unexplained in a score, the part that is taken to be real


@dataclass(frozen=True)
class Pooled:
    effects: Array  # of each edit, in points
    scores: Array  # of each harness, with most of its own luck taken out


def pool(held: Sequence[Collection[int]], scores: Sequence[float], n_edits: int, noise_pp: float) -> Pooled:
    """A Bayesian regression of the scores on the edits that each harness holds.

    An edit is so judged in many surroundings, and against every harness without it, where its
    verdict is against one backbone that was chosen for its luck. The scores also say how large effects are.
    """
    design = np.array([[edit in edits for edit in range(n_edits)] for edits in held], dtype=float)
    design, level = design - design.mean(axis=0), np.mean(scores)
    effects, fits = [], []
    for sd in _EFFECT_SDS_PP:
        surprise = np.asarray(scores) - level - _MEAN_EFFECT * sd * design.sum(axis=1)
        covariance = sd**2 * design @ design.T + noise_pp**2 * np.eye(len(design))
        weights = np.linalg.solve(covariance, surprise)
        effects.append(_MEAN_EFFECT * sd + sd**2 * design.T @ weights)
        fits.append(-(surprise @ weights + np.linalg.slogdet(covariance).logabsdet) / 2)
    mean = np.average(effects, axis=0, weights=softmax(fits))
    return Pooled(mean, _with_own_share(level + design @ mean, scores))


def along_frames(frames: Sequence[float], scores: Sequence[float], noise_pp: float) -> Array:
    """The scores of one harness at several budgets, smoothed.

    They are taken to be a random walk over doublings of the frames, which drifts up at the paper's rate.
    """
    doublings = np.log2(np.maximum(frames, 1))
    doublings -= doublings.min()
    walk = _DOUBLING_SD_PP**2 * np.minimum.outer(doublings, doublings) + _ANY_LEVEL_PP**2
    rest = np.asarray(scores) - DOUBLING_PP * doublings
    weights = np.linalg.solve(walk + noise_pp**2 * np.eye(len(rest)), rest - rest.mean())
    return _with_own_share(DOUBLING_PP * doublings + rest.mean() + walk @ weights, scores)


def _with_own_share(fitted: Array, scores: Sequence[float]) -> Array:
    return fitted + _OWN_SHARE * (np.asarray(scores, dtype=np.float64) - fitted)
