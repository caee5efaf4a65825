"""How much of a difference on validation carries over to held-out questions."""

from collections.abc import Hashable, Sequence
from math import sqrt

import numpy as np
from scipy import stats

from analysis.verdicts import Scores, mean_stderr

_HALVINGS = 200
_DRAWS = 1000


def beta(validation: Sequence[float], held_out: Sequence[float]) -> float | None:
    """The slope of held-out on validation scores. None for under three harnesses, or equal scores."""
    if len(validation) < 3 or np.ptp(validation) < 1e-9:
        return None
    return float(stats.linregress(validation, held_out).slope)


def noise_share(scores: Sequence[Scores], seed: int = 0) -> float | None:
    """Var(V_A − V_B) / (4 Var V) across harnesses, averaged over random halves A, B of the questions."""
    table = np.asarray(scores, dtype=float)
    if len(table) < 3 or table.shape[1] < 2 or np.ptp(table.mean(axis=1)) < 1e-9:
        return None
    half, rest = table.shape[1] // 2, (table.shape[1] + 1) // 2
    weights = np.tile([1 / half] * half + [-1 / rest] * rest, (_HALVINGS, 1))
    differences = table @ np.random.default_rng(seed).permuted(weights, axis=1).T
    return float(differences.var(axis=0).mean() / (4 * table.mean(axis=1).var()))


def forecast(
    scores: Sequence[Scores], champion: Scores, videos: Sequence[Hashable], n_held_out: int, seed: int = 0
) -> tuple[float, float] | None:
    """A 90% interval for the champion's held-out score, from validation alone.

    `scores` has a row for each harness that was tried. The centre is what the winner of a bootstrap
    draw of videos scores, on average, on the videos left out of the draw, which takes away a
    winner's luck. The width counts the sampling error of both splits. Fit that the proposer gained
    by adapting to validation is not counted. None if there is only one video.
    """
    _, codes = np.unique(np.asarray(videos), return_inverse=True)
    if (n_videos := int(codes.max()) + 1) < 2:
        return None
    table = np.asarray(scores, dtype=float)
    rng = np.random.default_rng(seed)
    left_out_scores = []
    for _ in range(_DRAWS):
        weights = np.bincount(rng.integers(n_videos, size=n_videos), minlength=n_videos)[codes]
        if not weights.all():
            left_out_scores.append(table[(table @ weights).argmax(), weights == 0].mean())
    centre = 100 * min(float(np.mean(left_out_scores)), float(np.mean(champion)))
    stderr = mean_stderr(champion, videos) * sqrt(1 + len(champion) / n_held_out)
    margin = float(stats.t.ppf(0.95, n_videos - 1)) * stderr
    return max(centre - margin, 0.0), min(centre + margin, 100.0)
