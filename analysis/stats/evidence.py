"""What a verdict is worth, by the model: verdict = true gain − the champion's inflation + fit + noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy import special

from analysis.stats.intervals import Array, MissingError


@dataclass(frozen=True)
class VerdictModel:
    """The moments of candidates' verdicts on both splits, in points."""

    mean_held_out: float  # m
    inflation: float  # ω
    true_sd: float  # τ
    verdict_sd: float

    @classmethod
    def fit(cls, validation: Array, held_out: Array) -> "VerdictModel":
        if len(validation) < 3:
            raise MissingError("it needs three audited candidates that differ from their references")
        (variance, covariance), _ = np.cov(validation, held_out)
        if covariance < 1e-12:
            raise MissingError("the audited verdicts on the two splits do not rise together at all")
        mean = float(held_out.mean())
        return cls(mean, mean - float(validation.mean()), sqrt(covariance), sqrt(variance))

    def chance_true(self, verdict_pp: float) -> float:
        """Φ((m + κ(δ + ω − m)) / (τ √(1 − κ))), with κ = τ² / Var δ: that the true gain is above 0."""
        if (kappa := (self.true_sd / self.verdict_sd) ** 2) >= 1:
            raise MissingError("the audited verdicts leave no room for noise, so they are too few")
        expected = self.mean_held_out + kappa * (verdict_pp + self.inflation - self.mean_held_out)
        return float(special.ndtr(expected / (self.true_sd * sqrt(1 - kappa))))


def reliability(true_sd_pp: float, noise_pp: float) -> float:
    """τ² / (τ² + σ²): the share of signal in a verdict."""
    return true_sd_pp**2 / (true_sd_pp**2 + noise_pp**2)


def lost_direction(gain_pp: float, noise_pp: float, inflation_pp: float, retry_rate: float) -> float:
    """Φ((ω − Δ) / σ) (1 − ρ): the chance that a true gain loses once and is not tried again."""
    return float(special.ndtr((inflation_pp - gain_pp) / noise_pp)) * (1 - retry_rate)


def fix_share(differences: Sequence[Array], weights: Sequence[float]) -> float:
    """q in E δ = 100 d (2q − 1) / n: of the answers that edits change, the share that become right."""
    if not (changed := np.dot(weights, [np.count_nonzero(row) for row in differences])):
        raise MissingError("no candidate's answers differ from its reference's")
    return float(np.dot(weights, [(row > 0).sum() for row in differences]) / changed)


def false_losers(validation: Array, held_out: Array) -> float:
    """Of the verdicts of 0 or less on validation, the share that are 0 or more on held-out."""
    if not (lost := validation <= 0).any():
        raise MissingError("no audited candidate that differs from its reference lost to it")
    return float((held_out[lost] >= 0).mean())
