"""Whether two servers answer alike, given that each may also disagree with itself."""

from collections.abc import Hashable, Sequence

import numpy as np

_DRAWS = 4000


def difference_p(first: Sequence[Sequence[Hashable]], second: Sequence[Sequence[Hashable]]) -> float:
    """The chance of answers so different if both came from one server, by a permutation test.

    Each has a row for each question, with the same number of repeated answers. The statistic is the sum over
    questions and answers of the squared difference in counts, and answers are shuffled within a question.
    """
    rows = [[*ours, *theirs] for ours, theirs in zip(first, second, strict=True)]
    same = np.array([[[a == b for a in row] for b in row] for row in rows], dtype=float)
    sides = np.tile(np.repeat([1.0, -1.0], len(first[0])), (_DRAWS + 1, len(rows), 1))
    sides[1:] = np.random.default_rng(0).permuted(sides[1:], axis=2)
    statistics = np.einsum("dqi,qij,dqj->d", sides, same, sides, optimize=True)
    return float(np.mean(statistics >= statistics[0]))
