"""Drawing the split. Hashes stand in for `random`, whose draws may change with Python's version."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable

from toolkit.data.questions import Split

__all__ = ["digest", "draw_side", "draw_validation"]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def draw_side(unit: str, share: float, seed: int) -> Split:
    """Validation with probability `share`, whatever other units there are."""
    position = int(digest(seed, unit)[:12], 16) / 16**12
    return "validation" if position < share else "held-out"


def draw_validation(units: Iterable[str], n_questions: int, seed: int) -> set[str]:
    """Whole units that hold `n_questions` together, or else the nearest number that they can.

    `units` names each question's unit. In the order of their hashes, each is taken unless the later
    ones could then not make up the rest.
    """
    sizes = Counter(units)
    order = sorted(sizes, key=lambda unit: digest(seed, unit))
    sums = [1]  # bit n of sums[k] is set if some of the last k units hold n questions
    for unit in reversed(order):
        sums.append(sums[-1] | sums[-1] << sizes[unit])
    possible = (n for n in range(sizes.total() + 1) if sums[-1] >> n & 1)
    rest = min(possible, key=lambda n: abs(n - n_questions))
    drawn = set()
    for unit, later in zip(order, reversed(sums[:-1]), strict=True):
        if sizes[unit] <= rest and later >> (rest - sizes[unit]) & 1:
            drawn.add(unit)
            rest -= sizes[unit]
    return drawn
