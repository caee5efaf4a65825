"""Paired comparisons of two harnesses on the same questions. A score is NaN where one was not asked."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy import special

from analysis.stats.intervals import Array, Interval, around, video_codes, video_errors, video_freedom

Scores = Sequence[float] | Array

_Z = 1.96
_POWER = 0.8  # what "to detect" means for a count of questions


@dataclass(frozen=True)
class Verdict:
    gain_pp: float
    stderr_pp: float
    footprint: int  # questions on which the two differ; 0 marks a clone


@dataclass(frozen=True)
class PairedGain:
    gain_pp: float
    interval: Interval | None  # 95%; None if all the questions share one video


@dataclass(frozen=True)
class Flips:
    fixed: int  # wrong to right
    broken: int
    mcnemar_p: float  # exact and two-sided; it takes the questions as independent
    clustered_p: float  # the same test, in which the questions of a video flip together


def hits(scores: Scores) -> Array:
    """Right or wrong. A span is right from an IoU of 0.5 on."""
    return (np.asarray(scores) >= 0.5).astype(float)


def changes(reference: Scores, scores: Scores) -> Array:
    """For each question: +1 if its answer is fixed, −1 if it is broken, and else 0."""
    return hits(scores) - hits(reference)


def answered(*scores: Array) -> NDArray[np.bool_]:
    """The questions that all of them answered."""
    mask: NDArray[np.bool_] = ~np.isnan(sum(scores))
    return mask


def percent(scores: Array) -> float:
    """The mean score on the questions that were answered."""
    return 100 * fmean(scores[answered(scores)].tolist())


def verdict(reference: Scores, scores: Scores) -> Verdict:
    """δ = 100 (n10 − n01) / n, with d = n10 + n01 and noise σ = 100 √d / n."""
    differences = changes(reference, scores)
    footprint = int(np.count_nonzero(differences))
    return Verdict(100 * float(differences.mean()), verdict_noise(footprint, len(differences)), footprint)


def common_verdict(reference: Array, scores: Array) -> Verdict:
    """On the questions that both answered."""
    both = answered(reference, scores)
    return verdict(reference[both], scores[both])


def verdict_noise(footprint: float, n_questions: int) -> float:
    return 100 * sqrt(footprint) / n_questions


def clustered_noise(reference: Scores, scores: Scores, videos: Sequence[Hashable]) -> float:
    """σ with d as the sum of the videos' squared net flips, where that is larger than the footprint."""
    differences = changes(reference, scores)
    by_video = np.bincount(video_codes(videos), differences)
    return verdict_noise(float(max(by_video @ by_video, differences @ differences)), len(differences))


def flips(reference: Scores, scores: Scores, videos: Sequence[Hashable] | None = None) -> Flips:
    """Without `videos`, each question has one of its own."""
    from statsmodels.stats.contingency_tables import mcnemar  # slow to import, and no stage needs it

    differences = changes(reference, scores)
    fixed, broken = int((differences > 0).sum()), int((differences < 0).sum())
    by_video = differences if videos is None else np.bincount(video_codes(videos), differences)
    return Flips(
        fixed, broken, float(mcnemar([[0, broken], [fixed, 0]]).pvalue), _sign_flip_p(by_video.astype(int))
    )


def _sign_flip_p(leads: NDArray[np.int_]) -> float:
    """The chance of a total this far from 0, if each lead, a whole number, could as well be its opposite."""
    from scipy.stats import binom  # slow to import

    chances = np.ones(1)  # of each sum of the leads that come out positive
    for size, count in zip(*np.unique(np.abs(leads[leads != 0]), return_counts=True), strict=True):
        step = np.zeros(size * count + 1)
        step[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, step)
    lesser = int(min(leads[leads > 0].sum(), -leads[leads < 0].sum()))
    return min(1.0, 2 * float(chances[: lesser + 1].sum()))


def power(gain_pp: float, repeats: float, noise_pp: float) -> float:
    """Φ(Δ √r / σ − 1.96): the chance that r verdicts detect a gain. It takes them as independent,
    so it is an upper bound."""
    return float(special.ndtr(gain_pp * sqrt(repeats) / noise_pp - _Z))


def detectable_gain(noise_pp: float) -> float:
    """The gain that one verdict detects four times in five."""
    return (_Z + float(special.ndtri(_POWER))) * noise_pp


def smallest_gain(n_questions: int, differing_share: float) -> float:
    """The gain that so many independent questions detect, where two harnesses differ on this share."""
    fewest = detectable_gain(1) ** 2  # even if every changed answer is a fix, it takes this many to stand out
    return min(100, detectable_gain(verdict_noise(max(differing_share * n_questions, fewest), n_questions)))


def questions_needed(gain_pp: float, noise_pp: float, n_questions: int) -> int:
    """For one verdict to detect a gain, if on `n_questions` its noise is `noise_pp`."""
    return ceil(n_questions * (detectable_gain(noise_pp) / gain_pp) ** 2)


def mean_stderr(values: Scores, videos: Sequence[Hashable]) -> float:
    """The standard error of a mean over questions on two or more videos, in points.

    It is the larger of two estimates. One is clustered by video. The other takes questions as
    independent and adds one to the sum of squares, as Agresti and Min's interval does, so that a
    handful of questions on which nothing varies is not mistaken for certainty.
    """
    array = np.asarray(values, dtype=float)
    clustered = float(np.linalg.norm(video_errors(array, videos)))
    return 100 * max(clustered, sqrt(len(array) * array.var() + 1) / len(array))


def mean_interval(values: Array, videos: Sequence[Hashable]) -> Interval | None:
    """Student's 95% interval of a mean, in points, clustered by video. None if there is only one."""
    if len(set(videos)) < 2:
        return None
    return around(100 * float(values.mean()), mean_stderr(values, videos), video_freedom(videos))


def paired_gain(reference: Scores, scores: Scores, videos: Sequence[Hashable]) -> PairedGain:
    """The gain in the mean score, with Student's interval clustered by video."""
    differences = np.subtract(scores, reference, dtype=float)
    interval = mean_interval(differences, videos)
    return PairedGain(
        100 * float(differences.mean()), interval and (max(interval[0], -100), min(interval[1], 100))
    )


def score_interval(scores: Scores, videos: Sequence[Hashable]) -> Interval | None:
    """The 95% interval of one harness's score, by the same method."""
    interval = paired_gain([0] * len(scores), scores, videos).interval
    return interval and (max(interval[0], 0), interval[1])
