"""SRSI: warm up, race axes in isolation, compose the best of them, and refine the result."""

from optuna.storages import BaseStorage

from stages.engine.loop import Search
from stages.engine.plan import MIN_CYCLE, ROUND, WARM_ROUND
from stages.protocols import Brief
from stages.records import Candidate, pareto_front, ranked
from stages.slots import Slot
from stages.srsi.branch import Branch
from stages.srsi.compose import compose
from stages.srsi.crossing import run_cycle
from stages.srsi.nominate import nominate
from stages.srsi.race import probe, race
from stages.srsi.scale import scale
from stages.srsi.warm import WarmResult, warm_up


def run_srsi(search: Search, storage: BaseStorage, search_id: str) -> list[Candidate]:
    """Returns its choice, and then the front of the cheaper candidates."""
    with search.ledger.section("warm"):
        warm = warm_up(search)
    if not warm.pool:  # a cap ran out first
        return []
    lineage = [warm.pool[0], *_cells(search, warm, storage, search_id)]
    with search.ledger.section("merge"):
        leader = _merge(search, lineage)
    if search.settings.n_scaled:
        with search.ledger.section("scale"):
            leader = scale(search, leader)
        lineage = search.evolved
    # A pooled estimate may have passed over luckier candidates.
    return [leader, *pareto_front(c for c in ranked(lineage) if c.usage.frames < leader.usage.frames)]


def _cells(search: Search, warm: WarmResult, storage: BaseStorage, search_id: str) -> list[Candidate]:
    """NOMINATE, PROBE, RACE and COMPOSE, as far as the caps pay for them."""
    if search.room() < search.plan.axes:
        return []
    with search.ledger.section("probe"):
        branches = [
            Branch(search, charter, warm.pool, storage, search_id) for charter in nominate(search, warm)
        ]
        finishers = race(search, probe(search, branches))
    if not finishers:
        return []
    with search.ledger.section("compose"):
        return compose(search, warm.pool[0], finishers)


def _merge(search: Search, lineage: list[Candidate]) -> Candidate:
    """MERGE: H0 and the cells evolve on, with all earlier work readable. Adds to `lineage`."""
    leader, left, cycle = search.standing(lineage)[0], search.plan.merge, search.settings.cycle
    left -= max(0, sum(c.stage == "warm" for c in search.evolved) - WARM_ROUND * search.plan.warm_rounds)
    while (size := int(min(left, search.room()))) > 0:
        first = len(search.evolved)
        if cycle and size >= MIN_CYCLE:
            size = size if size < 1.5 * cycle else cycle
            leader = run_cycle(search, leader, size)
        else:
            size, parents = min(size, ROUND), [candidate.name for candidate in search.standing(lineage)]
            brief = Brief("merge", [*search.seeds, *search.evolved], parents, leader, [Slot()] * size)
            leader = search.standing([leader, *search.run_round(brief)])[0]
        lineage += search.evolved[first:]
        left -= size
    return leader
