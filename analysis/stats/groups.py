"""Statistics whose unit is a whole search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from analysis.stats.intervals import MissingError

_MAX_PERMUTATIONS = 200_000  # every one up to ten searches against ten, and this many drawn beyond


@dataclass(frozen=True)
class GroupTest:
    difference: float  # the first group's mean minus the second's
    welch_t: float | None  # None if the scores vary within neither group
    permutation_p: float  # one-sided: small if the first group is the better


def group_test(first: Sequence[float], second: Sequence[float]) -> GroupTest:
    if min(len(first), len(second)) < 2:
        raise MissingError("it needs two finished searches in each group")
    from scipy import stats  # slow to import

    permutation = stats.permutation_test(
        (first, second),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        n_resamples=_MAX_PERMUTATIONS,
        alternative="greater",
        rng=0,
    )
    moments = [
        value for group in (first, second) for value in (np.mean(group), np.std(group, ddof=1), len(group))
    ]
    varies = np.ptp(first) + np.ptp(second) > 1e-9
    welch_t = float(stats.ttest_ind_from_stats(*moments, equal_var=False).statistic) if varies else None
    return GroupTest(float(permutation.statistic), welch_t, float(permutation.pvalue))


def divergence(users: Sequence[Mapping[str, int]], sizes: Sequence[int]) -> dict[str, float]:
    """For each family: the sd across searches of its share of candidates, over that share's binomial sd.

    `users` counts, for each search, the candidates that use each family. 1 is what independent draws give.
    """
    if len(sizes) < 2:
        raise MissingError("it needs two searches")
    ratios = {}
    for family in dict.fromkeys(family for counts in users for family in counts):
        shares = np.array([counts.get(family, 0) for counts in users]) / sizes
        if 0 < (mean := float(shares.mean())) < 1:
            binomial = sqrt(mean * (1 - mean) * np.reciprocal(sizes, dtype=float).mean())
            ratios[family] = float(shares.std(ddof=1)) / binomial
    if not ratios:
        raise MissingError("every family is used by all candidates or by none")
    return ratios
