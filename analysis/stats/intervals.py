"""95% intervals that stay valid when questions share videos, and when there are few of those.

Throughout this package, `videos` names each question's unit. A video counts as one with its copies
and the rest of its group.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Array = NDArray[np.float64]
Interval = tuple[float, float]


class MissingError(Exception):
    """A figure cannot be computed. The message says why, as a clause."""


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Sample:
    """Candidates of one search that were drawn at random, and what each scored on each question."""

    table: Array  # [candidate, question]
    videos: Sequence[Hashable]  # of each question
    fraction: float = 1  # of the search's candidates that were drawn


def around(value: float, stderr: float, freedom: float, level: float = 0.95) -> Interval:
    """Student's interval."""
    margin = float(special.stdtrit(freedom, (1 + level) / 2)) * stderr
    return value - margin, value + margin


def video_codes(videos: Sequence[Hashable]) -> NDArray[np.intp]:
    """The videos, numbered in the order they first come."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(video, len(codes)) for video in videos], dtype=np.intp)


def video_errors(table: ArrayLike, videos: Sequence[Hashable]) -> Array:
    """[row, video]: each video's part in the error of each row's mean. Their squares sum to its variance.

    A video pulls the mean towards itself, which hides some of its own deviation; Bell and McCaffrey's
    factor (CR2) restores that.
    """
    rows, codes = np.atleast_2d(np.asarray(table, dtype=float)), video_codes(videos)
    sums = np.array([np.bincount(codes, row - row.mean()) for row in rows])
    scaled: Array = sums / (len(codes) * np.sqrt(1 - np.bincount(codes) / len(codes)))
    return scaled


def video_freedom(videos: Sequence[Hashable]) -> float:
    """Satterthwaite's degrees of freedom: the videos less one, and fewer if they differ in size.

    It assumes the worst, that the questions on a video rise and fall together.
    """
    shares = np.bincount(video_codes(videos)) / len(videos)
    # The errors' covariance is diag(own) + u·vᵀ + v·uᵀ, so its traces need no matrix.
    own, u = shares**2 / (1 - shares), shares / np.sqrt(1 - shares)
    v = u * ((shares**2).sum() / 2 - shares)
    trace = own.sum() + 2 * u @ v
    trace_of_square = own @ own + 4 * own @ (u * v) + 2 * (u @ v) ** 2 + 2 * (u @ u) * (v @ v)
    return float(trace**2 / trace_of_square)


def coefficient(samples: Sequence[Sample], design: Array) -> Estimate:
    """The first coefficient of a regression of the rows' means on `design`, [candidate, regressor].

    The interval is for the value that all the searches' candidates would give on endless questions.
    It adds the error of having drawn these videos, which the candidates share, to that of having
    drawn these candidates, which holds however they are related. The residuals hold both errors, so
    the first is taken out of them.
    """
    means = np.concatenate([sample.table.mean(axis=1) for sample in samples])
    solver = np.linalg.pinv(design)
    weights, remainder = solver[0], np.eye(len(means)) - design @ solver
    value, room = float(weights @ means), remainder.diagonal()
    undrawn = np.concatenate([np.full(len(sample.table), 1 - sample.fraction) for sample in samples])
    if any(len(set(sample.videos)) < 2 for sample in samples) or (undrawn[room < 1e-9] > 0).any():
        return Estimate(value, None)

    errors = _shared_errors(samples)
    by_videos = float(((weights @ errors) ** 2).sum())
    loads = undrawn * weights**2 / np.maximum(room, 1e-9)
    scatter = float(loads @ (remainder @ means) ** 2)
    noise = float(loads @ ((remainder @ errors) ** 2).sum(axis=1))
    variance = by_videos + max(scatter - noise, 0)
    if variance < 1e-18:  # nothing varied, which on a sample is no proof that nothing can
        return Estimate(value, None)
    doubt = by_videos**2 / min(video_freedom(sample.videos) for sample in samples)
    if scatter > noise:
        form = remainder * np.sqrt(np.outer(loads, loads))
        doubt += (scatter - noise) ** 2 * float((form**2).sum() / form.trace() ** 2)
    return Estimate(value, around(value, sqrt(variance), variance**2 / doubt))


def pooled_mean(samples: Sequence[Sample]) -> Estimate:
    """The mean over all the samples' candidates."""
    return coefficient(samples, np.ones((sum(len(sample.table) for sample in samples), 1)))


def _shared_errors(samples: Sequence[Sample]) -> Array:
    """The samples' `video_errors`, one below the other, with one column for a video that several use."""
    every = dict.fromkeys(video for sample in samples for video in sample.videos)
    columns = {video: column for column, video in enumerate(every)}
    blocks = [np.zeros((len(sample.table), len(columns))) for sample in samples]
    for block, sample in zip(blocks, samples, strict=True):
        own = [columns[video] for video in dict.fromkeys(sample.videos)]
        block[:, own] = video_errors(sample.table, sample.videos)
    return np.concatenate(blocks)
