"""BRSI, the plain loop: rounds of free proposals, each judged against the champion of the moment."""

import random
from collections import defaultdict
from collections.abc import Sequence
from math import sqrt

from stages.engine.loop import Search
from stages.protocols import Brief
from stages.records import Candidate, pareto_front, ranked
from stages.settings import ParentRule
from stages.slots import Slot

_SUGGESTIONS = 6
_EXPLORATION_PP = 1.5
_PATIENCE = 9  # failures in a row from the start


def run_brsi(search: Search) -> list[Candidate]:
    """Returns the front of the evolved candidates."""
    rng = random.Random(search.settings.seed)
    with search.ledger.section("brsi"):
        for size in search.rounds(search.settings.candidates):
            archive = [*search.seeds, *search.evolved]
            standing = ranked(archive)
            suggested = suggest(search.settings.parents, archive, rng)
            names = [candidate.name for candidate in standing]
            search.run_round(Brief("brsi", archive, names, standing[0], [Slot()] * size, suggested=suggested))
            if len(search.evolved) >= _PATIENCE:
                search.require_a_candidate()
        search.require_a_candidate()
    return pareto_front(search.evolved)


def suggest(rule: ParentRule, archive: Sequence[Candidate], rng: random.Random) -> list[str]:
    """The parents that a rule recommends. The archive is in the order it was made."""
    names = [candidate.name for candidate in ranked(archive)]
    match rule:
        case "none":
            return []
        case "champion":
            return names[:1]
        case "random":
            return rng.sample(names, min(_SUGGESTIONS, len(names)))
        case "clade_ucb":
            clades: dict[str | None, list[float]] = defaultdict(list)  # the scores in each subtree
            for candidate in reversed(archive):
                if not candidate.failed:
                    clades[candidate.name].append((candidate.projection or candidate).score)
                    clades[candidate.proposal.parent] += clades[candidate.name]
            names.sort(key=lambda name: -(max(clades[name]) + _EXPLORATION_PP / sqrt(len(clades[name]))))
            return names[:_SUGGESTIONS]
