"""The statistics that decide which axes go on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, isclose
from typing import Literal

import numpy as np

_DRAWS = 2000
_MIN_CLUSTERS = 3
GATE_Z = 1.64
GATE_PP = 0.5


@dataclass(frozen=True)
class AxisEffect:
    effect_pp: float | None
    stderr_pp: float | None
    clusters: int
    status: Literal["admitted", "not admitted", "unjudged"]


def n_survivors(n_axes: int) -> int:
    """min(k, max(2, ⌈k/2⌉))"""
    return min(n_axes, max(2, ceil(n_axes / 2)))


def probe_survivors(verdicts: Mapping[str, Sequence[float]]) -> list[str]:
    """The axes with the best single verdicts, best first, plus at most one that ties with the last."""
    best = {axis: max(values, default=-np.inf) for axis, values in verdicts.items()}
    ranked = sorted(best, key=lambda axis: -best[axis])
    count = n_survivors(len(ranked))
    tied = (
        count < len(ranked)
        and verdicts[ranked[count]]
        and isclose(best[ranked[count]], best[ranked[count - 1]])
    )
    return ranked[: count + bool(tied)]


def axis_effect(verdicts: Sequence[float], parents: Sequence[Hashable], seed: int) -> AxisEffect:
    """The mean verdict, with a bootstrap over clusters of candidates that share a parent.

    Each draw averages over all the candidates drawn, so a large cluster weighs more than a small one.
    """
    clusters: dict[Hashable, list[float]] = {}
    for value, parent in zip(verdicts, parents, strict=True):
        clusters.setdefault(parent, []).append(value)
    effect = float(np.mean(verdicts)) if verdicts else None
    if effect is None or len(clusters) < _MIN_CLUSTERS:
        return AxisEffect(effect, None, len(clusters), "unjudged")
    sums, sizes = np.array([(sum(values), len(values)) for values in clusters.values()]).T
    drawn = np.random.default_rng(seed).integers(len(clusters), size=(_DRAWS, len(clusters)))
    stderr = float((sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1)).std(ddof=1))
    admitted = effect > GATE_Z * stderr and effect > GATE_PP
    return AxisEffect(effect, stderr, len(clusters), "admitted" if admitted else "not admitted")
