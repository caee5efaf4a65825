"""How a budget of candidates is shared among the stages of SRSI."""

from dataclasses import dataclass

from analysis.stats.race import n_survivors

MIN_CANDIDATES = 15
PAPER_CANDIDATES = 156
MIN_CYCLE = 12  # eight edits and four crosses
WARM_ROUND = 5  # three free proposals, a removal and an intensity change


@dataclass(frozen=True)
class Plan:
    """The most that each stage evaluates. A tie in the probe races one more axis on top."""

    warm_rounds: int
    axes: int
    probe_each: int
    race_each: int  # beyond the probe
    composed: int
    merge: int

    @classmethod
    def of(cls, candidates: int) -> "Plan":
        """Grow every stage in step, from the smallest search to the paper's; beyond it, race and merge."""
        if candidates < MIN_CANDIDATES:
            raise ValueError(f"a search needs at least {MIN_CANDIDATES} candidates")

        def scaled(least: int, most: int) -> int:
            spare = min(candidates, PAPER_CANDIDATES) - MIN_CANDIDATES
            return least + (most - least) * spare // (PAPER_CANDIDATES - MIN_CANDIDATES)

        warm_rounds, axes, probe_each = scaled(1, 10), scaled(4, 7), scaled(1, 3)
        raced = n_survivors(axes)
        composed = min(raced, 3)
        rest = candidates - WARM_ROUND * warm_rounds - axes * probe_each - (2**composed - 1)
        race_each = max(1, rest * 48 // (48 + 30) // raced)
        return cls(warm_rounds, axes, probe_each, race_each, composed, rest - raced * race_each)

    @property
    def total(self) -> int:
        branches = self.axes * self.probe_each + n_survivors(self.axes) * self.race_each
        return WARM_ROUND * self.warm_rounds + branches + (1 << self.composed) - 1 + self.merge
