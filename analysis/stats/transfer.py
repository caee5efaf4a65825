"""The champion's held-out score, forecast from validation."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import hypot, log, sqrt

import numpy as np

from analysis.stats.intervals import Array, Interval, around, video_codes, video_freedom
from analysis.stats.verdicts import Scores, mean_stderr

_CLEAR_Z = 4  # standard errors; a broken candidate counts as no further out than this
_BROKEN_PP = 10
# The next three were set on the yardstick's tuning worlds.
_FIT = 1.15  # a proposer's fit to the questions looks like signal, so the measured share is raised
_CLIMB = 1.4  # a search builds on its lucky candidates, and so gathers more luck than one choice does
_DOUBT = 0.5  # the error of the luck, in standard errors of the leader's gain


@dataclass(frozen=True)
class Forecast:
    estimate: float
    interval: Interval  # 90%


@dataclass(frozen=True)
class Selection:
    """How a search came by its champion."""

    leader: Scores  # the champion before its frames were scaled, or else the champion
    seeds: Sequence[Scores]
    n_candidates: int  # the seeds included
    sibling_noise: float


def sibling_noise(tables: Iterable[Array], videos: Sequence[Hashable]) -> float:
    """How much of the variance among siblings is noise: `_FIT` / mean z², at most 1.

    Each table has one parent's children: [child, question], NaN where a child was not asked. A child's z is
    its summed lead over their mean, in standard errors by video, which early stopping leaves nearly unbiased.
    """
    codes, squares = video_codes(videos), []
    for table in tables:
        means = np.nansum(table, axis=0) / np.maximum((~np.isnan(table)).sum(axis=0), 1)
        for row in np.nan_to_num(table - means):
            leads = np.bincount(codes, row)
            if (noise := leads @ leads) > 1e-12:
                squares.append(min(leads.sum() ** 2 / noise, _CLEAR_Z**2))
    return _FIT / max(float(np.mean(squares)), _FIT) if squares else 1.0


def forecast(
    champion: Scores, selection: Selection, videos: Sequence[Hashable], n_held_out: int
) -> Forecast | None:
    """The champion's validation score less its luck. None if there is only one video.

    Part of the leader's gain over the seeds, which nothing selected, is luck, and the champion inherits
    that as far as it answers alike. The rest of its gain was selected once, and shrinks as James and
    Stein's estimate does. The width counts the sampling error of both splits and the doubt about the luck.
    """
    if len(set(videos)) < 2:
        return None
    scores = np.asarray(champion, dtype=float)
    seeds = _unbroken(np.asarray(selection.seeds, dtype=float), videos)
    floor = seeds.mean(axis=0)
    ours, theirs = scores - floor, np.asarray(selection.leader) - floor
    likeness = float(np.cov(ours, theirs, bias=True)[0, 1] / theirs.var()) if theirs.var() > 1e-12 else 1
    likeness = min(max(likeness, 0), 1)
    gain, gain_stderr = max(100 * float(theirs.mean()), 0), mean_stderr(theirs, videos)
    rest, noise = 100 * float(ours.mean()) - likeness * gain, mean_stderr(ours - theirs, videos)
    # Near a perfect score, few answers are left for luck to decide.
    spread = float(seeds.std(axis=1).mean())
    room = float(scores.std()) / spread if scores.std() < spread else 1
    luck = likeness * _luck(gain, room * gain_stderr, selection)
    luck += min(rest, noise**2 / rest) if rest > 0 else 0

    estimate = max(100 * float(scores.mean()) - luck, 0)
    sampling = _stderr_at(estimate, scores, videos) * sqrt(1 + len(scores) / n_held_out)
    low, high = around(estimate, hypot(sampling, _DOUBT * gain_stderr), video_freedom(videos), 0.9)
    return Forecast(estimate, (max(low, 0.0), min(high, 100.0)))


def _luck(gain_pp: float, stderr_pp: float, selection: Selection) -> float:
    """Two estimates of the luck in a selected gain, weighted by the noise share.

    Kelley's, the noise share of the gain, is exact where all is noise, but grows with a gain that is real.
    The other is the noise in the best of so many normal draws, whatever they gained.
    """
    share = selection.sibling_noise
    of_the_best = _CLIMB * stderr_pp * sqrt(2 * log(selection.n_candidates) * share)
    return share * (share * gain_pp) + (1 - share) * min(of_the_best, gain_pp)


def _stderr_at(estimate: float, scores: Array, videos: Sequence[Hashable]) -> float:
    """Of the mean, were the lucky answers wrong: a score near 100 understates the spread."""
    kept = estimate / (100 * scores.mean()) if estimate else 0
    added = kept * (scores**2).mean() - (estimate / 100) ** 2 - scores.var()
    return hypot(mean_stderr(scores, videos), 100 * sqrt(max(added, 0) / len(scores)))


def _unbroken(seeds: Array, videos: Sequence[Hashable]) -> Array:
    """The seeds, without those that are far and clearly behind."""
    behind = seeds[seeds.mean(axis=1).argmax()] - seeds
    kept = [100 * row.mean() <= max(_BROKEN_PP, _CLEAR_Z * mean_stderr(row, videos)) for row in behind]
    return seeds[kept]
