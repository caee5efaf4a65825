"""Which candidates may be stopped, whom they must reach, and what a stopped one counts as."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import log2

from analysis.stats.intervals import Array
from analysis.stats.stopping import Outlook, full_gains, outlook
from stages.engine.batch import Entry
from stages.engine.order import Order
from stages.protocols import Brief
from stages.records import Candidate, ranked
from stages.settings import SearchSettings

_SLACK_PP = 2.0  # the backbone's luck counts against every verdict


@dataclass(frozen=True)
class Look:
    """A candidate between two parts."""

    n_asked: int
    gain_pp: float  # over the reference
    chance: float  # of still mattering


Pruner = Callable[[Look], bool]  # whether to stop


@dataclass(frozen=True)
class Referee:
    """Judges the entries of one round."""

    brief: Brief
    order: Order
    rival: Candidate
    frame_cap: float | None
    cheap_rival: Candidate | None  # the best under the cap

    @classmethod
    def of(
        cls, brief: Brief, order: Order, known: Sequence[Candidate], settings: SearchSettings
    ) -> "Referee | None":
        """None if the round needs full scores: the lattice, and rounds until a proposal has one.

        The backbone is an evolved candidate, and so is the champion unless a seed can win. While a
        seed is the reference it is then enough to reach the best of those.
        """
        standing, frame_cap = ranked(known), settings.select_under_frames
        best = next((candidate for candidate in standing if candidate.stage != "seed"), None)
        if settings.stop_alpha is None or best is None or brief.stage == "compose":
            return None
        seed_will_do = brief.stage == "brsi" and settings.seed_can_win
        rival = brief.reference if brief.reference.stage != "seed" or seed_will_do else best
        cheap = (candidate for candidate in standing if frame_cap and candidate.usage.frames <= frame_cap)
        return cls(brief, order, rival, frame_cap, next(cheap, None))

    def should_stop(self, pruner: Pruner, entry: Entry) -> bool:
        chance = 1.0 if self._is_removal(entry) else self._chance(entry)
        return pruner(
            Look(len(entry.scores), outlook_of(entry, self.brief.reference, self.order).gain_pp, chance)
        )

    def _is_removal(self, entry: Entry) -> bool:
        """A removal is meant to lose, and by how much is the warm-up's evidence."""
        parent = self.brief.parent_of(entry.proposal)
        return self.brief.stage == "warm" and entry.families < set(parent.usage.families)

    def _chance(self, entry: Entry) -> float:
        rivals = [self.rival]
        if self.frame_cap:
            if self.cheap_rival is None:  # the cheapest is then chosen, whatever it scores
                return 1.0
            if entry.mean_frames <= self.frame_cap:
                rivals.append(self.cheap_rival)
        return max(outlook_of(entry, rival, self.order, self._margin(entry)).chance for rival in rivals)

    def _margin(self, entry: Entry) -> float:
        """An edit that is to be crossed must earn the frames that it adds, and may end a little behind."""
        if not self.brief.crossed:
            return 0
        ratio = entry.mean_frames / max(self.rival.usage.frames, 1)
        return self.brief.price_pp * log2(max(ratio, 1)) - _SLACK_PP


def outlook_of(entry: Entry, rival: Candidate, order: Order, margin_pp: float = 0) -> Outlook:
    return outlook(_in_order(rival, order), entry.scores, order.videos, margin_pp)


@lru_cache(maxsize=4)
def _in_order(candidate: Candidate, order: Order) -> Array:
    return candidate.scores_on(order.ids)


def full_verdicts(candidates: Sequence[Candidate]) -> list[float]:
    """The verdicts of like candidates, none of them failed or a seed, with stopped ones' estimated."""
    gains = [candidate.verdict.gain_pp for candidate in candidates if candidate.verdict]
    stderrs = [candidate.projection.stderr_pp if candidate.projection else 0 for candidate in candidates]
    return full_gains(gains, stderrs)
