"""A search from its seeds to its champion, by either method."""

from collections.abc import Sequence
from dataclasses import dataclass

from optuna.storages import BaseStorage

from harness.errors import ToolkitError
from stages.brsi import run_brsi
from stages.loop import Search
from stages.records import Candidate, Proposal, ranked
from stages.srsi import run_srsi


@dataclass(frozen=True)
class Finalists:
    champion: Candidate
    best_seed: Candidate
    front: list[Candidate]


def run_search(search: Search, seeds: Sequence[Proposal], storage: BaseStorage, search_id: str) -> Finalists:
    with search.ledger.section("seed"):
        search.score_seeds(seeds)
        if not ranked(search.seeds):
            reasons = "; ".join(f"{seed.name}: {seed.evaluation.failure}" for seed in search.seeds)
            raise ToolkitError(f"Every seed failed ({reasons}). `vh-toolkit evaluate SEED` shows the cause.")
    front = run_brsi(search) if search.settings.method == "brsi" else run_srsi(search, storage, search_id)
    rows = [{"candidate": c.name, "score": c.score, "mean_frames": c.usage.frames} for c in front]
    search.ledger.report("merge" if search.settings.method == "srsi" else "brsi", {"front": rows})
    return Finalists(_champion(search, front[0]), ranked(search.seeds)[0], front)


def _champion(search: Search, best: Candidate) -> Candidate:
    if cap := search.settings.select_under_frames:
        everyone = ranked([*search.seeds, *search.evolved])
        # If none is under the cap, the cheapest comes closest.
        cap = max(cap, min(candidate.usage.frames for candidate in everyone))
        return next(candidate for candidate in everyone if candidate.usage.frames <= cap)
    best_seed = ranked(search.seeds)[0]
    return best_seed if search.settings.seed_can_win and best_seed.score >= best.score else best
