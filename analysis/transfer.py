"""The champion's held-out score, foretold from validation."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np

from analysis.intervals import Array, Interval, around, video_codes, video_freedom
from analysis.verdicts import Scores, mean_stderr

_CLEAR_Z = 3  # standard errors; a broken candidate counts as no further out than this
_BROKEN_PP = 10
_FIT = 1.05  # a proposer's fit to the questions looks like signal, so the measured share is raised
_DOUBT = 0.6  # the error of the luck, over gain × share × (1 − share); set on the yardstick's tuning worlds


@dataclass(frozen=True)
class Forecast:
    estimate: float
    interval: Interval  # 90%


def noise_share(broods: Iterable[Array], videos: Sequence[Hashable]) -> float:
    """How much of the variance among siblings is noise: 1 / mean z², and 1 where nothing tells.

    A brood is [child, question], NaN where a child was not asked. A child's z is its summed lead over
    its brood's mean, in standard errors by video, which early stopping leaves nearly unbiased.
    """
    codes, squares = video_codes(videos), []
    for brood in broods:
        means = np.nansum(brood, axis=0) / np.maximum((~np.isnan(brood)).sum(axis=0), 1)
        for row in np.nan_to_num(brood - means):
            leads = np.bincount(codes, row)
            if (noise := leads @ leads) > 1e-12:
                squares.append(min(leads.sum() ** 2 / noise, _CLEAR_Z**2))
    return _FIT / max(float(np.mean(squares)), _FIT) if squares else 1.0


def forecast(
    champion: Scores,
    leader: Scores,
    seeds: Sequence[Scores],
    share: float,
    videos: Sequence[Hashable],
    n_held_out: int,
) -> Forecast | None:
    """The champion's validation score less its luck. None if there is only one video.

    The leader is the champion before its frames were scaled, or else the champion. Of its gain over the
    seeds, which nothing selected, the noise share is luck (Kelley's formula), and the champion inherits
    that as far as it answers alike. The rest of its gain was selected once, and shrinks as James and
    Stein's estimate does. The width counts the sampling error of both splits and the doubt about the luck.
    """
    if len(set(videos)) < 2:
        return None
    floor = _floor(np.asarray(seeds, dtype=float), videos)
    ours, theirs = np.asarray(champion) - floor, np.asarray(leader) - floor
    likeness = float(np.cov(ours, theirs, bias=True)[0, 1] / theirs.var()) if theirs.var() > 1e-12 else 1
    inherited = 100 * max(min(likeness, 1) * float(theirs.mean()), 0)
    rest, noise = 100 * float(ours.mean()) - inherited, mean_stderr(ours - theirs, videos)
    luck = share * inherited + (min(rest, noise**2 / rest) if rest > 0 else 0)

    estimate = 100 * float(np.mean(champion)) - luck
    sampling = mean_stderr(champion, videos) * sqrt(1 + len(champion) / n_held_out)
    stderr = hypot(sampling, _DOUBT * inherited * share * (1 - share))
    low, high = around(estimate, stderr, video_freedom(videos), 0.9)
    return Forecast(estimate, (max(low, 0.0), min(high, 100.0)))


def _floor(seeds: Array, videos: Sequence[Hashable]) -> Array:
    """Each question's mean score over the seeds, without those that are far and clearly behind."""
    behind = seeds[seeds.mean(axis=1).argmax()] - seeds
    sound = [100 * row.mean() <= max(_BROKEN_PP, _CLEAR_Z * mean_stderr(row, videos)) for row in behind]
    floor: Array = seeds[sound].mean(axis=0)
    return floor
