"""Paired comparisons of two harnesses on the same questions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from statsmodels.regression.linear_model import OLS

Scores = Sequence[float]


@dataclass(frozen=True)
class Verdict:
    gain_pp: float
    stderr_pp: float
    footprint: int  # questions on which the two differ; 0 marks a clone


@dataclass(frozen=True)
class PairedGain:
    gain_pp: float
    interval: tuple[float, float] | None  # 95%; None if all the questions share one video


def hits(scores: Scores) -> NDArray[np.float64]:
    """Right or wrong. A span is right from an IoU of 0.5 on."""
    return (np.asarray(scores) >= 0.5).astype(float)


def verdict(reference: Scores, scores: Scores) -> Verdict:
    """δ = 100 (n10 − n01) / n, with d = n10 + n01 and noise σ = 100 √d / n."""
    differences = hits(scores) - hits(reference)
    footprint = int(np.count_nonzero(differences))
    return Verdict(100 * float(differences.mean()), 100 * sqrt(footprint) / len(differences), footprint)


def power(gain_pp: float, repeats: float, noise_pp: float) -> float:
    """Φ(Δ √r / σ − 1.96): the chance that r verdicts detect a gain. It takes them as independent,
    so it is an upper bound."""
    return float(stats.norm.cdf(gain_pp * sqrt(repeats) / noise_pp - 1.96))


def mean_stderr(values: Scores, videos: Sequence[Hashable]) -> float:
    """The standard error of a mean over questions on two or more videos, in points.

    It is the larger of two estimates. One is clustered by video. The other takes questions as
    independent and adds one to the sum of squares, as Agresti and Min's interval does, so that a
    handful of questions on which nothing varies is not mistaken for certainty.
    """
    array = np.asarray(values, dtype=float)
    codes = {video: code for code, video in enumerate(dict.fromkeys(videos))}
    groups = np.array([codes[video] for video in videos])
    clustered = OLS(array, np.ones(len(array))).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse[0]
    return 100 * max(float(clustered), sqrt(len(array) * array.var() + 1) / len(array))


def paired_gain(reference: Scores, scores: Scores, videos: Sequence[Hashable]) -> PairedGain:
    """The gain in the mean score, with Student's interval on the number of videos less one."""
    gain = 100 * float(np.mean(np.subtract(scores, reference)))
    if (n_videos := len(set(videos))) < 2:
        return PairedGain(gain, None)
    margin = float(stats.t.ppf(0.975, n_videos - 1)) * mean_stderr(
        np.subtract(scores, reference).tolist(), videos
    )
    return PairedGain(gain, (max(gain - margin, -100), min(gain + margin, 100)))


def score_interval(scores: Scores, videos: Sequence[Hashable]) -> tuple[float, float] | None:
    """The 95% interval of one harness's score, by the same method."""
    interval = paired_gain([0] * len(scores), scores, videos).interval
    return interval and (max(interval[0], 0), interval[1])
