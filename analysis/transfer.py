"""The champion's held-out score, foretold from validation."""

from collections.abc import Hashable, Sequence
from math import sqrt

import numpy as np

from analysis.intervals import around, video_freedom
from analysis.verdicts import Scores, mean_stderr

_DRAWS = 1000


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
    low, high = around(centre, stderr, video_freedom(videos), 0.9)
    return max(low, 0.0), min(high, 100.0)
