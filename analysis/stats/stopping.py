"""Whether a partly scored harness can still reach its rival, and what its partial score says.

Videos are taken to be asked whole and in random order. Every estimate is of the result on all the
validation questions, so its error vanishes as they run out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

import numpy as np

from analysis.stats.verdicts import Scores

_SPREADS_PP = np.geomspace(0.25, 32, 57)  # of the verdicts in one group, all equally likely beforehand


@dataclass(frozen=True)
class Outlook:
    gain_pp: float  # in the mean score, on the questions asked
    stderr_pp: float  # of that gain, as an estimate of the gain on all questions
    chance: float  # of ending level with the rival, or ahead


def outlook(rival: Scores, scores: Scores, videos: Sequence[int], margin_pp: float = 0) -> Outlook:
    """`rival` and `videos` cover every question in the order of asking, and `scores` a first part.

    With S the sum of the differences on a share t of the questions, the chance is
    Φ((S + ½) / √(V (1 − t))). It is both the one-sided p-value of a final tie and, under a flat
    prior, the probability of one or better. V is one more than the sum of squared differences, by
    video or by question, whichever is larger. The chance is 0 if a perfect rest would not be enough.
    A margin raises the rival's score by so much for the chance.
    """
    n_asked, theirs = len(scores), np.asarray(rival)
    differences = np.asarray(scores) - theirs[:n_asked]
    by_video = np.bincount(videos[:n_asked], differences)
    lead = float(differences.sum())
    squares = max(float(by_video @ by_video), float(differences @ differences)) + 1
    spread = sqrt(squares * (1 - n_asked / len(theirs)))
    margin = margin_pp / 100
    in_reach = lead + float((1 - theirs[n_asked:]).sum()) > margin * len(theirs) - 1e-9
    chance = (
        NormalDist().cdf((lead - margin * n_asked + 0.5) / spread) if in_reach and spread else float(in_reach)
    )
    return Outlook(100 * lead / n_asked, 100 * spread / n_asked, chance)


def completed(gains_pp: Sequence[float], stderrs_pp: Sequence[float]) -> list[float]:
    """The gains that a group of like candidates would have had on all questions.

    A candidate is stopped when its luck is at its worst, so its partial gain is too low, while
    leaving it out flatters the group. These are posterior means under gain ~ N(μ, τ²), with μ flat
    and τ log-uniform; a posterior does not depend on the rule that stopped the data. A gain with no
    error is returned as it is.
    """
    if not any(stderrs_pp):
        return list(gains_pp)
    gains, errors = np.asarray(gains_pp), np.square(stderrs_pp)
    weights = 1 / (_SPREADS_PP[:, None] ** 2 + errors)  # a row for each τ
    totals = weights.sum(axis=1)
    residuals = gains - (weights @ gains / totals)[:, None]
    fit = (np.log(weights) - weights * residuals**2).sum(axis=1) - np.log(totals)
    shifts = np.average(errors * weights * residuals, axis=0, weights=np.exp((fit - fit.max()) / 2))
    return [float(gain) for gain in gains - shifts]


def full_gains(gains_pp: Sequence[float], stderrs_pp: Sequence[float]) -> list[float]:
    """The same for verdicts, where an error marks a stopped candidate, which never counts as a winner."""
    pairs = zip(completed(gains_pp, stderrs_pp), stderrs_pp, strict=True)
    return [min(gain, 0) if stderr else gain for gain, stderr in pairs]
