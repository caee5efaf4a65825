"""The warm-up report: what the candidates so far say of each family of mechanisms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import sqrt
from statistics import fmean, median

import numpy as np

from analysis.stats.intervals import Array
from analysis.stats.stopping import full_gains
from analysis.stats.verdicts import common_verdict, hits, verdict


@dataclass(frozen=True)
class Observation:
    """One harness that did not fail."""

    name: str
    scores: Array  # NaN where it was not asked
    usage: Mapping[str, float]  # only the families that it uses
    mean_frames: float
    reference: str | None = None  # what its verdict is against; None for a seed
    removal_from: str | None = None  # its parent, if the audit found it to be a removal
    doubt_pp: float = 0  # if it was stopped, the error of its gain as an estimate of that on all questions


@dataclass(frozen=True)
class Rung:
    """Two seeds, the richer of which uses all the other's families and more."""

    plainer: str
    richer: str
    gain_pp: float


@dataclass(frozen=True)
class FamilyEvidence:
    """None stands for missing evidence, never zero."""

    importance_pp: float | None  # the mean verdict of removals against their parents: negative if it helps
    removals: int
    dose_response: float | None  # Spearman's ρ of usage and score; observational, so it flags and never ranks
    usage_share: float
    oracle_union_gain_pp: float | None  # questions that only its users get right
    ladder: list[Rung]


@dataclass(frozen=True)
class WarmReport:
    families: dict[str, FamilyEvidence]
    frames_range: tuple[float, float]
    median_stderr_pp: float | None


def warm_report(observations: Sequence[Observation], families: Sequence[str]) -> WarmReport:
    """Stopped candidates count too, or the report would describe only those that did well."""
    by_name = {one.name: one for one in observations}
    evolved = [(one, by_name[one.reference].scores) for one in observations if one.reference]
    verdicts = [common_verdict(reference, one.scores) for one, reference in evolved]
    gains = full_gains([seen.gain_pp for seen in verdicts], [one.doubt_pp for one, _ in evolved])
    levels = {one.name: fmean(one.scores) for one in observations}
    stderrs = []
    for (one, reference), seen, gain_pp in zip(evolved, verdicts, gains, strict=True):
        if (gaps := np.isnan(one.scores)).any():
            levels[one.name] = fmean(reference) + gain_pp / 100
        if seen.footprint:
            stderrs.append(seen.stderr_pp * sqrt(1 - gaps.mean()))
    frames = [one.mean_frames for one in observations]
    evidence = {family: _evidence(observations, levels, family) for family in families}
    return WarmReport(evidence, (min(frames), max(frames)), median(stderrs) if stderrs else None)


def _evidence(
    observations: Sequence[Observation], levels: Mapping[str, float], family: str
) -> FamilyEvidence:
    """`levels` has each one's mean score, estimated if it was stopped. All else uses only what was asked."""
    users = {one.name: one for one in observations if family in one.usage}
    others = [one for one in observations if family not in one.usage]
    removals = [
        common_verdict(users[one.removal_from].scores, one.scores).gain_pp
        for one in others
        if one.removal_from in users
    ]
    ladder = [
        Rung(plainer.name, richer.name, verdict(plainer.scores, richer.scores).gain_pp)
        for plainer, richer in permutations([one for one in observations if not one.reference], 2)
        if set(plainer.usage) < set(richer.usage) and family in set(richer.usage) - set(plainer.usage)
    ]
    return FamilyEvidence(
        importance_pp=fmean(removals) if removals else None,
        removals=len(removals),
        dose_response=_dose_response(observations, levels, family),
        usage_share=len(users) / len(observations),
        oracle_union_gain_pp=_oracle(observations) - _oracle(others) if users and others else None,
        ladder=ladder,
    )


def _dose_response(
    observations: Sequence[Observation], levels: Mapping[str, float], family: str
) -> float | None:
    doses = [one.usage.get(family, 0) for one in observations]
    scores = [round(levels[one.name], 9) for one in observations]
    if len(doses) < 3 or len(set(doses)) == 1 or len(set(scores)) == 1:
        return None
    from scipy.stats import spearmanr  # slow to import

    return float(spearmanr(doses, scores).statistic)


def _oracle(observations: Sequence[Observation]) -> float:
    """A question that was not asked is no hit."""
    return 100 * float(np.max([hits(one.scores) for one in observations], axis=0).mean())
