"""Handing the stages their proposer, evaluator and ledger."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from harness.video.picture import Picture
from stages.engine.loop import Search
from stages.proposers.constraints import Constraints
from stages.proposers.factory import open_proposer
from stages.protocols import Evaluator, Proposer
from stages.records import Proposal
from stages.search import Finalists, run_search
from stages.seeding import default_seeds
from toolkit.evaluation.readable import require_a_readable_seed
from toolkit.resume.proposals import KeptProposals
from toolkit.search.funded import FundedEvaluator, FundedProposer
from toolkit.search.preflight import constraints_of
from toolkit.search.run import SearchRun


def open_funds(run: SearchRun) -> None:
    """Raises InputError if `search.dollars` is too low for the seeds, before any of them is paid for."""
    if run.funds:
        constraints = _constraints(run)
        run.funds.open(_seeds(run, constraints), constraints.clip)


def run_stages(run: SearchRun, own: Proposer | None) -> tuple[Search, Finalists]:
    """From the seeds to the champion, on validation alone."""
    config, ledger, meter = run.context.config, run.ledger, run.meter
    with meter.timing("evaluating_s"):
        require_a_readable_seed(run.context)
    constraints = _constraints(run)
    with nullcontext(own) if own else open_proposer(config.proposer, constraints, ledger) as proposer:
        kept: Proposer = KeptProposals(proposer, ledger)
        evaluator: Evaluator = run.evaluator
        if run.funds:
            kept, evaluator = FundedProposer(kept, run.funds), FundedEvaluator(evaluator, run.funds)
        search = Search(
            meter.timed(kept, "proposing_s"),
            evaluator,
            meter.timed(ledger, "tracking_s"),
            config.search,
            objective=constraints.objective,
            tokens=lambda: ledger.tokens,
            seconds=run.clock if config.search.hours or run.journal.has("clock") else time.monotonic,
            funds=run.funds,
        )
        seeds = _seeds(run, constraints)
        ledger.close_phase("set-up")
        return search, run_search(search, seeds, run.storage, run.search_id)


def _seeds(run: SearchRun, constraints: Constraints) -> list[Proposal]:
    return run.context.harnesses or default_seeds(constraints)


def _constraints(run: SearchRun) -> Constraints:
    context = run.context
    config, constraints = context.config, constraints_of(context)

    def viewer(question_id: str, seconds: Sequence[float]) -> list[Picture]:
        return run.evaluator.view(context.runtime, config.harness.max_pixels, question_id, seconds)

    return replace(constraints, viewer=viewer) if constraints.feedback == "multimodal" else constraints
