"""SRSI: warm up, race axes in isolation, compose the best of them, and refine the result."""

from optuna.storages import BaseStorage

from stages.branch import Branch
from stages.compose import compose
from stages.loop import Search
from stages.nominate import nominate
from stages.plan import rounds_of
from stages.protocols import Brief
from stages.race import probe, race
from stages.records import Candidate, pareto_front, ranked
from stages.slots import Slot
from stages.warm import warm_up


def run_srsi(search: Search, storage: BaseStorage, search_id: str) -> list[Candidate]:
    """Returns the front of the merge."""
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
        return pareto_front(_merge(search, [warm.pool[0], *cells]))


def _merge(search: Search, lineage: list[Candidate]) -> list[Candidate]:
    """MERGE: H0 and the cells evolve on, with all earlier work readable."""
    for size in rounds_of(search.plan.merge):
        standing = ranked(lineage)
        archive = [*search.seeds, *search.evolved]
        lineage += search.run_round(
            Brief("merge", archive, [c.name for c in standing], standing[0], [Slot()] * size)
        )
    return lineage
