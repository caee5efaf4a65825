"""BRSI, the plain loop: rounds of free proposals, each judged against the champion of the moment."""

import random
from collections import defaultdict
from collections.abc import Sequence
from math import sqrt

from stages.engine.loop import Search, round_sizes
from stages.engine.objective import Objective
from stages.engine.policy import Policy
from stages.protocols import Brief
from stages.records import Candidate
from stages.settings import ParentRule
from stages.slots import Slot

_SUGGESTIONS = 6
_EXPLORATION_PP = 1.5
_PATIENCE = 9  # failures in a row from the start


def run_brsi(search: Search) -> list[Candidate]:
    """Returns the front of the evolved candidates."""
    settings, objective, rng = search.settings, search.objective, random.Random(search.settings.seed)
    policy = Policy(rival_may_be_seed=settings.seed_can_win)
    with search.ledger.section("brsi"):
        for size in round_sizes(settings.candidates, search.room):
            archive = search.candidates
            ranking = objective.ranked(archive)
            suggested = suggest(settings.parents, archive, objective, rng)
            names = [candidate.name for candidate in ranking]
            brief = Brief("brsi", archive, names, ranking[0], [Slot()] * size, suggested=suggested)
            search.run_round(brief, policy)
            if len(search.evolved) >= _PATIENCE:
                search.require_a_candidate()
        search.require_a_candidate()
    return objective.front(search.evolved)


def suggest(
    rule: ParentRule, archive: Sequence[Candidate], objective: Objective, rng: random.Random
) -> list[str]:
    """The parents that a rule recommends. The archive is in the order it was made."""
    names = [candidate.name for candidate in objective.ranked(archive)]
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
                    clades[candidate.name].append(objective.score(candidate))
                    clades[candidate.proposal.parent] += clades[candidate.name]
            names.sort(key=lambda name: -(max(clades[name]) + _EXPLORATION_PP / sqrt(len(clades[name]))))
            return names[:_SUGGESTIONS]
