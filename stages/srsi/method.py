"""SRSI: warm up, race axes in isolation, compose the best of them, and refine the result."""

from optuna.storages import BaseStorage

from stages.engine.loop import ROUND, Search
from stages.engine.policy import Policy
from stages.plan import MIN_CYCLE, WARM_ROUND
from stages.protocols import Brief
from stages.records import Candidate
from stages.slots import Slot
from stages.srsi.branch import Branch
from stages.srsi.compose import compose
from stages.srsi.crossing import run_cycle
from stages.srsi.nominate import nominate
from stages.srsi.race import probe, race
from stages.srsi.scale import scale
from stages.srsi.schedule import current_plan, room_before_scale
from stages.srsi.warm import WarmResult, warm_up


def run_srsi(search: Search, storage: BaseStorage, search_id: str) -> list[Candidate]:
    """Returns the candidate that it chooses, followed by the front of those that cost less."""
    with search.ledger.section("warm"):
        warm = warm_up(search)
    if not warm.pool:  # a cap ran out first
        if search.funds:
            search.run_out()
        return []
    lineage = [warm.pool[0], *_cells(search, warm, storage, search_id)]
    with search.ledger.section("merge"):
        leader = _merge(search, lineage)
    if search.settings.n_scaled:
        with search.ledger.section("scale"):
            leader = scale(search, leader)
        lineage = search.evolved
    # The leader was chosen by a pooled estimate, so it need not have the best score.
    cost = search.objective.cost
    return [leader, *(one for one in search.objective.front(lineage) if cost(one) < cost(leader))]


def _cells(search: Search, warm: WarmResult, storage: BaseStorage, search_id: str) -> list[Candidate]:
    """NOMINATE, PROBE, RACE and COMPOSE, as far as the caps pay for them."""
    if room_before_scale(search) < current_plan(search).axes:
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
    by_merit = search.objective.by_merit
    leader, left, cycle = by_merit(lineage)[0], current_plan(search).merge, search.settings.cycle
    planned_warm = WARM_ROUND * current_plan(search).warm_rounds
    left -= max(0, sum(c.stage == "warm" for c in search.evolved) - planned_warm)
    while (size := int(min(left, room_before_scale(search)))) > 0:
        first = len(search.evolved)
        if cycle and size >= MIN_CYCLE:
            size = size if size < 1.5 * cycle else cycle
            leader = run_cycle(search, leader, size)
        else:
            size, parents = min(size, ROUND), [candidate.name for candidate in by_merit(lineage)]
            brief = Brief("merge", search.candidates, parents, leader, [Slot()] * size)
            leader = by_merit([leader, *search.run_round(brief, Policy(priced=True))])[0]
        lineage += search.evolved[first:]
        left -= size
    return leader
