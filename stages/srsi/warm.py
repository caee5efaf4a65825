"""WARM: free proposals beside removals and intensity changes, which measure each family."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil

from analysis.stats.warmup import Observation, WarmReport, warm_report
from harness.usage import FAMILIES
from stages.engine.loop import Search
from stages.engine.policy import Policy
from stages.plan import WARM_ROUND
from stages.protocols import Brief
from stages.records import Candidate
from stages.slots import Slot
from stages.srsi.schedule import current_plan, room_before_scale

WARM_UP = Policy(priced=True, audited=True)

_POOL_SIZE = 6
_PER_PARENT = 2
_PATIENCE = 3  # rounds, while nothing has been scored; MERGE pays for those beyond the plan


@dataclass(frozen=True)
class WarmResult:
    pool: list[Candidate]  # the backbone H0 first
    report: WarmReport


def warm_up(search: Search) -> WarmResult:
    objective, archive = search.objective, list(search.seeds)
    removed: list[str] = []
    requested: Counter[str] = Counter()
    unchanged = 0
    for number in count(1):
        ranking = objective.by_merit(archive)
        slots = _slots(ranking, removed) if search.settings.warm_up == "audited" else [Slot()] * WARM_ROUND
        requested.update(slot.kind for slot in slots)
        brief = Brief("warm", tuple(archive), [c.name for c in ranking], ranking[0], slots)
        archive += search.run_round(brief, WARM_UP)
        improved = objective.merit(objective.by_merit(archive)[0]) > objective.merit(ranking[0])
        unchanged = 0 if improved else unchanged + 1
        most = current_plan(search).warm_rounds
        unscored = number < _PATIENCE and not objective.ranked(search.evolved)
        must_retry = unscored and current_plan(search).merge > WARM_ROUND * number
        done = not must_retry and (number >= most or has_plateaued(number, unchanged, most))
        if done or room_before_scale(search) < WARM_ROUND:
            break

    search.require_a_candidate()
    evolved = search.evolved
    pool = choose_pool(evolved, objective.by_merit)
    report = warm_report([observation_of(c, search.order.ids) for c in archive if not c.failed], FAMILIES)
    slots_seen = {"requested": dict(requested), "audited": dict(Counter(c.slot or "failed" for c in evolved))}
    search.ledger.report("warm", {"pool": [c.name for c in pool], "slots": slots_seen, "evidence": report})
    return WarmResult(pool, report)


def has_plateaued(rounds: int, unchanged: int, max_rounds: int) -> bool:
    """Whether to end the warm-up early, which is asked after every second round.

    With 10 rounds planned it ends from the 8th on, if the last 4 have not changed the champion. With fewer
    planned, both numbers shrink in proportion.
    """
    return rounds % 2 == 0 and rounds >= ceil(max_rounds * 8 / 10) and unchanged >= ceil(max_rounds * 4 / 10)


def choose_pool(
    evolved: Sequence[Candidate], rank: Callable[[Sequence[Candidate]], list[Candidate]]
) -> list[Candidate]:
    """The best six, with at most two of one parent unless there are too few others."""
    children: Counter[str | None] = Counter()
    preferred: list[Candidate] = []
    spare: list[Candidate] = []
    for candidate in rank(evolved):
        children[candidate.proposal.parent] += 1
        (preferred if children[candidate.proposal.parent] <= _PER_PARENT else spare).append(candidate)
    return rank((preferred + spare)[:_POOL_SIZE])


def _slots(ranking: Sequence[Candidate], removed: list[str]) -> list[Slot]:
    """A round's slots. The family to remove is added to `removed`."""
    # A champion that uses no family has nothing to remove or resize, so the best that has stands in.
    subject = next((candidate for candidate in ranking if candidate.usage.families), None)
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


def observation_of(candidate: Candidate, question_ids: Sequence[str]) -> Observation:
    return Observation(
        name=candidate.name,
        scores=candidate.scores_on(question_ids),
        usage=candidate.usage.families,
        mean_frames=candidate.frames,
        reference=candidate.reference,
        removal_from=candidate.proposal.parent if candidate.slot == "removal" else None,
        doubt_pp=candidate.projection.stderr_pp if candidate.projection else 0,
    )
