"""WARM: free proposals beside removals and intensity changes, which measure each family."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil

from analysis.stats.warmup import Observation, WarmReport, warm_report
from harness.usage import FAMILIES
from stages.engine.loop import Search
from stages.engine.plan import WARM_ROUND
from stages.protocols import Brief
from stages.records import Candidate, ranked
from stages.slots import Slot

_POOL_SIZE = 6
_PER_PARENT = 2
_PATIENCE = 3  # rounds, while nothing has been scored; MERGE pays for those beyond the plan


@dataclass(frozen=True)
class WarmResult:
    pool: list[Candidate]  # the backbone H0 first
    report: WarmReport


def warm_up(search: Search) -> WarmResult:
    archive = list(search.seeds)
    removed: list[str] = []
    requested: Counter[str] = Counter()
    unchanged = 0
    for number in count(1):
        standing = search.standing(archive)
        slots = _slots(standing, removed) if search.settings.warm_up == "audited" else [Slot()] * WARM_ROUND
        requested.update(slot.kind for slot in slots)
        archive += search.run_round(
            Brief("warm", tuple(archive), [c.name for c in standing], standing[0], slots)
        )
        unchanged = (
            0 if max(map(search.merit, ranked(archive))) > search.merit(standing[0]) else unchanged + 1
        )
        most = search.plan.warm_rounds
        barren = number < _PATIENCE and not ranked(search.evolved) and search.plan.merge > WARM_ROUND * number
        done = not barren and (number >= most or has_plateaued(number, unchanged, most))
        if done or search.room() < WARM_ROUND:
            break

    search.require_a_candidate()
    evolved = search.evolved
    pool = choose_pool(evolved, search.standing)
    report = warm_report([_observe(c, search.order.ids) for c in archive if not c.failed], FAMILIES)
    slots_seen = {"requested": dict(requested), "audited": dict(Counter(c.slot or "failed" for c in evolved))}
    search.ledger.report("warm", {"pool": [c.name for c in pool], "slots": slots_seen, "evidence": report})
    return WarmResult(pool, report)


def has_plateaued(rounds: int, unchanged: int, max_rounds: int) -> bool:
    """Rounds run in pairs. Of 10, stop from the 8th on once the champion has stood for 4; fewer scale."""
    return rounds % 2 == 0 and rounds >= ceil(max_rounds * 8 / 10) and unchanged >= ceil(max_rounds * 4 / 10)


def choose_pool(
    evolved: Sequence[Candidate], rank: Callable[[Sequence[Candidate]], list[Candidate]] = ranked
) -> list[Candidate]:
    """The best six, with at most two of one parent unless there are too few others."""
    children: Counter[str | None] = Counter()
    preferred: list[Candidate] = []
    spare: list[Candidate] = []
    for candidate in rank(evolved):
        children[candidate.proposal.parent] += 1
        (preferred if children[candidate.proposal.parent] <= _PER_PARENT else spare).append(candidate)
    return rank((preferred + spare)[:_POOL_SIZE])


def _slots(standing: Sequence[Candidate], removed: list[str]) -> list[Slot]:
    """A round's slots. The family to remove is added to `removed`."""
    # A champion that uses no family has nothing to remove or resize, so the best that has stands in.
    subject = next((candidate for candidate in standing if candidate.usage.families), None)
    if subject is None:
        return [Slot()] * WARM_ROUND
    usage = subject.usage.families
    family = min(usage, key=lambda name: (removed.count(name), -usage[name]))
    removed.append(family)
    return [
        *[Slot()] * (WARM_ROUND - 2),
        Slot("removal", subject.name, family),
        Slot("intensity", subject.name),
    ]


def _observe(candidate: Candidate, question_ids: Sequence[str]) -> Observation:
    return Observation(
        name=candidate.name,
        scores=candidate.scores_on(question_ids),
        usage=candidate.usage.families,
        mean_frames=candidate.frames,
        reference=candidate.reference,
        removal_from=candidate.proposal.parent if candidate.slot == "removal" else None,
        doubt_pp=candidate.projection.stderr_pp if candidate.projection else 0,
    )
