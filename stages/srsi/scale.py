"""SCALE: the search adds frames last, so that every earlier candidate is cheap to score."""

from collections.abc import Sequence
from statistics import fmean

from analysis.stats.pooling import DOUBLING_PP, along_frames
from stages.axes import FRAME_BUDGET, Charter
from stages.engine.loop import Search, round_sizes
from stages.engine.policy import Policy
from stages.protocols import Brief
from stages.records import Candidate
from stages.slots import Slot

LADDER = Policy(stop_losers=False)  # every rung's score shapes the curve that the best is read from

_LUCK = 1.0  # in standard errors of a verdict: what the leader loses with any change, having been selected
_CHARTER = Charter(
    FRAME_BUDGET,
    mechanism="The same mechanisms with more frames.",
    rationale="Frames have had a price so far, and now have none.",
    first_edit="Show two or three times the frames.",
    refutation="The score stops rising with the frames.",
    predicted_pp=DOUBLING_PP,
)


def scale(search: Search, leader: Candidate) -> Candidate:
    """Climb from the merge's leader along the frame budget. Returns the best of the ladder."""
    ladder, best = [leader], leader
    for size in round_sizes(search.settings.n_scaled, search.room):
        brief = Brief("scale", [*search.seeds, *ladder], [best.name], best, [Slot()] * size, _CHARTER)
        ladder += search.run_round(brief, LADDER)
        best = _best(leader, search.objective.ranked(ladder[1:]))
    # Frames that change no answer are not worth deploying.
    twins = (rung for rung in (best, *search.objective.ranked(ladder)) if rung.scores == best.scores)
    return min(twins, key=search.objective.cost)


def _best(leader: Candidate, steps: Sequence[Candidate]) -> Candidate:
    """The best by a smoothed curve of score against frames, so that a lucky rung does not win."""
    if not steps:
        return leader
    # A repeat has the same answers, so it is no further evidence.
    rungs = list({candidate.proposal.source: candidate for candidate in (*steps[::-1], leader)}.values())
    noise_pp = fmean(step.verdict.stderr_pp for step in steps if step.verdict)
    scores = [rung.score - _LUCK * noise_pp * (rung is leader) for rung in rungs]
    return rungs[along_frames([rung.usage.frames for rung in rungs], scores, max(noise_pp, 0.01)).argmax()]
