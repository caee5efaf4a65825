"""A search from its seeds to its champion, by either method."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from optuna.storages import BaseStorage

from harness.errors import DeadEndError
from stages.brsi import run_brsi
from stages.engine.loop import Search
from stages.records import Candidate, Proposal
from stages.srsi.method import run_srsi

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finalists:
    champion: Candidate
    best_seed: Candidate
    front: list[Candidate]


def run_search(search: Search, seeds: Sequence[Proposal], storage: BaseStorage, search_id: str) -> Finalists:
    with search.ledger.section("seed"):
        search.score_seeds(seeds)
        if all(seed.failed for seed in search.seeds):
            reasons = "; ".join(f"{seed.name}: {seed.evaluation.failure}" for seed in search.seeds)
            raise DeadEndError(f"Every seed failed ({reasons}). `vh-toolkit evaluate SEED` shows the cause.")
    front = _evolve(search, storage, search_id) or search.objective.front(search.seeds)
    rows = [{"candidate": c.name, "score": c.score, "mean_frames": c.usage.frames} for c in front]
    search.ledger.report("merge" if search.settings.method == "srsi" else "brsi", {"front": rows})
    best_seed = search.objective.ranked(search.seeds)[0]
    champion = _champion(search, front[0], best_seed)
    if search.funds:
        cheaper = [one for one in front if one.frames < champion.frames and one.score > best_seed.score]
        champion = search.funds.choose([champion, *cheaper], best_seed)
    return Finalists(champion, best_seed, front)


def _evolve(search: Search, storage: BaseStorage, search_id: str) -> list[Candidate]:
    """The front; empty if a cap ran out before a proposal had a full score."""
    if search.room() < 1:
        logger.warning("The seeds alone used up search.%s, so nothing is evolved.", search.budget.tightest())
        return []
    return run_brsi(search) if search.settings.method == "brsi" else run_srsi(search, storage, search_id)


def _champion(search: Search, best: Candidate, best_seed: Candidate) -> Candidate:
    if cap := search.settings.select_under_frames:
        front = search.objective.front(search.candidates)
        # If none is under the cap, the cheapest comes closest.
        return search.objective.best_within(cap, front) or front[-1]
    return best_seed if search.settings.seed_can_win and best_seed.score >= best.score else best
