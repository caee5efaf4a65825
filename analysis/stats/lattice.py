"""Effects in the lattice of cells. A cell is named by its edits' letters in order: "", "a", "ac"."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from math import prod, sqrt

import numpy as np

from analysis.stats.intervals import Array
from analysis.stats.verdicts import Scores, hits


@dataclass(frozen=True)
class Interaction:
    effect_pp: float
    stderr_pp: float | None


def cells_of(edits: str) -> list[str]:
    """Every subset of the edits, the smaller first."""
    return ["".join(cell) for size in range(len(edits) + 1) for cell in combinations(edits, size)]


def factorial_contrast(scores_pct: Mapping[str, float], edits: str, named: str) -> float | None:
    """Σ score × Π(+1 if a named edit is present, else −1) over the 2^k cells, over 2^(k−1).

    For one named edit this is its main effect. None if a cell is missing.
    """
    cells = cells_of(edits)
    if any(cell not in scores_pct for cell in cells):
        return None
    signed = (scores_pct[cell] * prod(1 if edit in cell else -1 for edit in named) for cell in cells)
    return sum(signed) / (len(cells) / 2)


def gate_pick(standings: Mapping[str, tuple[float, float]], admitted: str) -> str:
    """The best of H0 and the admitted edits added one by one, given each cell's score and cost."""
    prefixes = [admitted[:size] for size in range(len(admitted) + 1) if admitted[:size] in standings]
    return min(prefixes, key=lambda cell: (-round(standings[cell][0], 9), standings[cell][1]))


def interaction_terms(scores: Mapping[str, Scores], named: str) -> Array | None:
    """For each question, ψ = Σ over subsets W of (−1)^(|named| − |W|) x_W. None if a cell is missing."""
    cells = cells_of(named)
    if any(cell not in scores for cell in cells):
        return None
    psi: Array = np.sum([(-1) ** (len(named) - len(cell)) * hits(scores[cell]) for cell in cells], axis=0)
    return psi


def interaction(scores: Mapping[str, Scores], named: str) -> Interaction | None:
    """100 × the mean over questions of ψ, with the paper's error, which takes them as independent."""
    if (psi := interaction_terms(scores, named)) is None:
        return None
    stderr = 100 * float(psi.std(ddof=1)) / sqrt(len(psi)) if len(psi) > 1 else None
    return Interaction(100 * float(psi.mean()), stderr)
