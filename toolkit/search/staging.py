"""Handing the stages their proposer, evaluator and ledger."""

import time
from contextlib import nullcontext
from functools import partial

from harness.runtime.dry_run import ClipShape
from stages.engine.loop import Search
from stages.proposers.constraints import Constraints
from stages.proposers.factory import open_proposer
from stages.protocols import Proposer
from stages.search import Finalists, run_search
from stages.seeding import default_seeds
from toolkit.evaluation.readable import require_a_readable_seed
from toolkit.resume.proposals import KeptProposals
from toolkit.search.run import SearchRun


def run_stages(run: SearchRun, own: Proposer | None) -> tuple[Search, Finalists]:
    """From the seeds to the champion, on validation alone."""
    config, ledger, meter = run.context.config, run.ledger, run.meter
    with meter.timing("evaluating_s"):
        require_a_readable_seed(run.context)
    constraints = _constraints(run)
    with nullcontext(own) if own else open_proposer(config.proposer, constraints, ledger) as proposer:
        search = Search(
            meter.timed(KeptProposals(proposer, ledger), "proposing_s"),
            run.evaluator,
            meter.timed(ledger, "tracking_s"),
            config.search,
            objective=constraints.objective,
            tokens=lambda: ledger.tokens,
            seconds=run.clock if config.search.hours or run.journal.has("clock") else time.monotonic,
        )
        seeds = run.context.harnesses or default_seeds(constraints)
        ledger.close_phase("set-up")
        return search, run_search(search, seeds, run.storage, run.search_id)


def _constraints(run: SearchRun) -> Constraints:
    context = run.context
    config, search = context.config, context.config.search
    viewer = partial(run.evaluator.view, context.runtime, config.harness.max_pixels)
    clips = sorted(map(context.clip, run.validation), key=lambda clip: clip.duration_s)
    median = clips[len(clips) // 2]
    return Constraints(
        limits=config.harness,
        max_frames=search.max_frames,
        families=tuple(name for name in search.families if name not in config.families_without_model),
        kinds=context.dataset.kinds,
        feedback=search.feedback_level,
        viewer=viewer if search.feedback_level == "multimodal" else None,
        seed=search.seed,
        own_scorer=config.data.scorer is not None,
        probabilities=context.gives_probabilities,
        clip=ClipShape(median.duration_s, median.n_frames / median.duration_s),
    )
