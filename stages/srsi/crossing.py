"""A cycle of MERGE: many edits of one backbone, then crosses of the best, which tell gain from luck."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations
from statistics import fmean

from analysis.stats.pooling import Pooled, pool
from stages.engine.loop import Round, Search, round_sizes
from stages.engine.policy import Policy
from stages.merging import collide, excess, merge, merged_tags, restructures
from stages.protocols import Brief
from stages.records import Candidate, Proposal
from stages.slots import Slot
from stages.srsi.schedule import room_before_scale

# An edit may end a little behind the backbone, whose score was raised by the luck that selected it.
EDITS = Policy(priced=True, must_earn_cost=True, slack_pp=2)
CROSSES = Policy(stop_losers=False)  # a loser is evidence against the edits that it holds

_BATCH = 10  # crosses at a time, since they may cost more than their edits did
_DRAWS = 4  # for each cross that is wanted, since a draw may repeat another or not merge

Cross = tuple[int, ...]  # edits, by their rank


def run_cycle(search: Search, backbone: Candidate, size: int) -> Candidate:
    """Spend at most `size` candidates, a third of them on crosses. Returns the next backbone."""
    n_crosses, tried = size // 3, []
    for n_slots in round_sizes(size - n_crosses, partial(room_before_scale, search)):
        brief = Brief("merge", search.candidates, [backbone.name], backbone, [Slot()] * n_slots, crossed=True)
        tried += search.run_round(brief, EDITS)
    edits = [c for c in search.objective.by_merit(tried) if c.verdict and c.verdict.footprint][
        : n_crosses // 2
    ]
    if not edits:
        return backbone

    crossing = _Crossing(search, backbone, edits)
    rng = random.Random(f"{search.settings.seed} {len(search.evolved)}")
    orders = (rng.sample(range(len(edits)), len(edits)) for _ in range(_DRAWS * n_crosses))
    halves = ([edit for edit in order if rng.random() < 0.5] for order in orders)
    for start in range(1, n_crosses, _BATCH):
        crossing.score(halves, min(_BATCH, n_crosses - start))
    effects = crossing.pooled().effects
    helpful = [int(edit) for edit in (-effects).argsort() if effects[edit] > 0]
    crossing.blame_failures()
    crossing.score(iter([helpful]), 1)
    return list(crossing.scored.values())[crossing.pooled().scores.argmax()]


class _Crossing:
    def __init__(self, search: Search, backbone: Candidate, edits: Sequence[Candidate]) -> None:
        self.scored: dict[Cross, Candidate] = {(): backbone} | {(n,): edit for n, edit in enumerate(edits)}
        self._failed: list[Cross] = []
        self._search = search
        self._backbone = backbone
        self._edits = edits
        self._sources = {candidate.proposal.source for candidate in self.scored.values()}
        self._rewrites = {
            n for n, edit in enumerate(edits) if restructures(backbone.proposal.source, edit.proposal.source)
        }
        self._collisions = {
            frozenset(pair)
            for pair in combinations(range(len(edits)), 2)
            if collide(backbone.proposal.source, *(edits[edit].proposal.source for edit in pair))
        }

    def score(self, wishes: Iterator[Sequence[int]], most: int) -> None:
        """Build and score up to `most` new crosses. Each wish is a list of edits to cross."""
        proposals: dict[Cross, Proposal] = {}
        while len(proposals) + 1 <= min(most, room_before_scale(self._search)):
            if (wish := next(wishes, None)) is None:
                break
            if proposal := self._build(cross := self._mergeable(wish)):
                proposals[cross] = proposal
        if proposals:
            brief = Brief("merge", [self._backbone], [self._backbone.name], self._backbone)
            candidates = self._search.try_out([Round(brief, list(proposals.values()), CROSSES)])
            tried = dict(zip(proposals, candidates, strict=False))  # none, if the dollars ran out
            self.scored |= {key: c for key, c in tried.items() if c.fully_scored}
            self._failed += [key for key, c in tried.items() if c.failed]

    def blame_failures(self) -> None:
        """Edits can merge as text and still crash. Keep apart the likeliest pair of each failed cross."""
        suspects, sound = Counter(_pairs(self._failed)), set(_pairs(self.scored))
        for cross in self._failed:
            pairs = [pair for pair in _pairs([cross]) if pair not in sound]
            if pairs and self._collisions.isdisjoint(pairs):
                self._collisions.add(max(pairs, key=suspects.__getitem__))

    def pooled(self) -> Pooled:
        noise_pp = fmean(edit.verdict.stderr_pp for edit in self._edits if edit.verdict)
        merits = [self._search.objective.merit(candidate) for candidate in self.scored.values()]
        return pool(list(self.scored), merits, len(self._edits), noise_pp)

    def _mergeable(self, wish: Sequence[int]) -> Cross:
        """These edits, without the later of two that collide or any that rewrites most of the backbone."""
        kept: list[int] = []
        for edit in wish:
            if edit not in self._rewrites and all({edit, other} not in self._collisions for other in kept):
                kept.append(edit)
        return tuple(sorted(kept))

    def _build(self, cross: Cross) -> Proposal | None:
        base, parts = self._backbone.proposal, [self._edits[edit].proposal for edit in cross]
        edited = [part.source for part in parts]
        source = merge(base.source, edited)
        if len(cross) < 2 or source is None or source in self._sources or excess(base.source, edited, source):
            return None
        self._sources.add(source)
        hypothesis = f"The edits of {', '.join(part.name for part in parts)} should add up."
        tags = merged_tags(base.mechanisms, [part.mechanisms for part in parts])
        return Proposal("cross", source, base.name, hypothesis, tags)


def _pairs(crosses: Iterable[Cross]) -> list[frozenset[int]]:
    return [frozenset(pair) for cross in crosses for pair in combinations(cross, 2)]
