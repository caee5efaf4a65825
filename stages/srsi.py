"""SRSI from the seeds to the champion."""

from collections.abc import Sequence
from dataclasses import dataclass

from optuna.storages import BaseStorage

from harness.errors import ToolkitError
from stages.branch import Branch
from stages.compose import compose
from stages.loop import Search
from stages.nominate import nominate
from stages.plan import rounds_of
from stages.protocols import Brief
from stages.race import probe, race
from stages.records import Candidate, Proposal, pareto_front, ranked
from stages.slots import Slot
from stages.warm import warm_up


@dataclass(frozen=True)
class Finalists:
    champion: Candidate  # the best seed, if nothing beat it
    best_seed: Candidate
    front: list[Candidate]


def run_srsi(search: Search, seeds: Sequence[Proposal], storage: BaseStorage, search_id: str) -> Finalists:
    with search.ledger.section("seed"):
        search.score_seeds(seeds)
        if not ranked(search.seeds):
            reasons = "; ".join(f"{seed.name}: {seed.evaluation.failure}" for seed in search.seeds)
            raise ToolkitError(
                f"Every seed failed ({reasons}). `vh-toolkit evaluate uniform` shows the cause."
            )
    with search.ledger.section("warm"):
        warm = warm_up(search)
    with search.ledger.section("probe"):
        branches = [
            Branch(search, charter, warm.pool, storage, search_id) for charter in nominate(search, warm)
        ]
        finishers = race(search, probe(search, branches))
    with search.ledger.section("compose"):
        cells = compose(search, warm.pool[0], finishers)
    with search.ledger.section("merge"):
        front = _merge(search, [warm.pool[0], *cells])

    best_seed = ranked(search.seeds)[0]
    return Finalists(front[0] if front[0].score > best_seed.score else best_seed, best_seed, front)


def _merge(search: Search, ledger: list[Candidate]) -> list[Candidate]:
    """MERGE: H0 and the cells evolve on, with all earlier work readable. Returns their front."""
    for size in rounds_of(search.plan.merge):
        standing = ranked(ledger)
        archive = [*search.seeds, *search.evolved]
        ledger += search.run_round(
            Brief("merge", archive, [c.name for c in standing], standing[0], [Slot()] * size)
        )
    front = pareto_front(ledger)
    rows = [{"candidate": c.name, "score": c.score, "mean_frames": c.usage.frames} for c in front]
    search.ledger.report("merge", {"front": rows})
    return front
