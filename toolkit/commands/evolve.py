"""`evolve`: a whole search, then held-out scoring, the audit and the report."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from harness.errors import InputError
from harness.runtime.dry_run import ClipShape
from harness.runtime.services import Models
from stages.engine.loop import Search
from stages.proposers.constraints import Constraints
from stages.proposers.factory import open_proposer
from stages.protocols import Proposer
from stages.records import Candidate
from stages.search import run_search
from stages.seeding import default_seeds
from toolkit.config.loading import ConfigSource, Overrides, fallback_config, load_config
from toolkit.config.settings import Config
from toolkit.data.results import Results
from toolkit.evaluation.context import EvaluationContext
from toolkit.evaluation.readable import require_a_readable_seed
from toolkit.evaluation.refused import drop_refused
from toolkit.progress import Progress
from toolkit.resume.journal import Journal, PlanChangedError
from toolkit.resume.manifest import raised_caps, resumed_config
from toolkit.resume.proposals import KeptProposals
from toolkit.search.ending import Ending, EvolveResult
from toolkit.search.feedback import ValidationEvaluator
from toolkit.search.finished import finished_result
from toolkit.search.ledger import MlflowLedger
from toolkit.search.opening import Opener, Sitting, newest_heir
from toolkit.search.preflight import answers_left
from toolkit.search.run import SearchRun
from toolkit.search.spending import Meter
from toolkit.tracking.records import tracked_config
from toolkit.tracking.store import Tracker


def evolve(
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    resume: str | None = None,
    progress: Progress | None = None,
    proposer: Proposer | None = None,
    models: Models | None = None,
) -> EvolveResult:
    """Search for a better harness, tracking every candidate in MLflow.

    `config` is a preset's name or a YAML file, by default the quickstart; `overrides` is like
    {"search.seed": 1}. `proposer` and `models` take the place of those that the config names. `resume`
    is the run id of a search to go on with, under its own settings or a higher cap. Raises InputError,
    before anything is spent or tracked, for bad input, and ToolkitError for other failures.
    """
    started = time.monotonic()
    opener = Opener(progress or Progress(), models, proposer)

    def run(opened: AbstractContextManager[Sitting]) -> EvolveResult:
        with opened as sitting:
            return _search(sitting, proposer, opener.progress, started)

    if resume is None:
        return run(opener.begin(load_config(fallback_config() if config is None else config, overrides)))
    tracker = Tracker(create=False)
    named = tracker.search(resume)
    for search in (named, newest_heir(tracker, named)):
        if search.info.status == "FINISHED":
            own = tracked_config(tracker, search.info.run_id)
            if not raised_caps(own, settings := resumed_config(own, config, overrides)):
                return finished_result(tracker, search, settings)
    if author := tracker.other_author(search.info.run_id):
        config = _whole_config(config, author)
    try:
        return run(opener.take_up(search, config, overrides))
    except PlanChangedError as error:
        why = f"which this release or your own code takes another way ({error})"
        return run(opener.take_up(search, config, overrides, why))


def _whole_config(config: ConfigSource | None, author: str) -> Config:
    """With every key set, so that another user's search brings no server, key or program of its own."""
    if config is None:
        raise InputError(
            f"That search is by the user {author!r}, and its settings name servers and programs. "
            "Read its config.yaml, and give that or your own copy with --config."
        )
    return Config.model_validate(load_config(config).model_dump())


def _search(sitting: Sitting, own: Proposer | None, progress: Progress, started: float) -> EvolveResult:
    context, journal, tracker, run_id = sitting.context, sitting.journal, sitting.tracker, sitting.run_id
    rules = context.config.search
    meter = Meter(context.scorer.tally, started, journal.noted("spent"))
    journal.spent = meter.totals
    with meter.timing("evaluating_s"):
        context = drop_refused(context, "validation", tracker, run_id)
        require_a_readable_seed(context)
    evaluator = ValidationEvaluator(
        meter.timed(context.scorer, "evaluating_s"), context.dataset.side("validation"), rules.feedback_level
    )
    results_of = partial(_results, context, evaluator)
    ledger = MlflowLedger(
        tracker, journal, run_id, results_of, partial(answers_left, context), meter, progress
    )
    terms = _terms(context, evaluator)
    with nullcontext(own) if own else open_proposer(context.config.proposer, terms, ledger) as proposer:
        search = Search(
            meter.timed(KeptProposals(proposer, ledger), "proposing_s"),
            evaluator,
            meter.timed(ledger, "tracking_s"),
            rules,
            tokens=lambda: ledger.tokens,
            seconds=partial(_clock, journal, meter)
            if rules.hours or journal.has("clock")
            else time.monotonic,
        )
        seeds = context.harnesses or default_seeds(terms)
        ledger.close_phase("set-up")
        finalists = run_search(search, seeds, sitting.storage, run_id)
    with meter.timing("evaluating_s"):
        context = drop_refused(context, "held-out", tracker, run_id)
    run = SearchRun(context, tracker, journal, run_id, ledger.run_ids, progress)
    return Ending(run, ledger, meter).conclude(search, finalists)


def _clock(journal: Journal, meter: Meter) -> float:
    """It stands still while the search is stopped, and a replay reads what was read before."""
    reading = journal.once("clock", lambda: meter.totals()["seconds"] - (journal.noted("clock_lag_s") or 0))
    if journal.inheriting:  # the rest of the earlier search, such as its held-out, does not count
        journal.note("clock_lag_s", meter.totals()["seconds"] - reading)
    return reading


def _results(context: EvaluationContext, evaluator: ValidationEvaluator, candidate: Candidate) -> Results:
    """A stopped candidate's has only what it was asked, though a twin may have been asked more."""
    questions = context.dataset.side("validation")
    if candidate.stopped:
        pairs = zip(evaluator.question_ids, questions, strict=True)
        asked = [question for key, question in pairs if key in candidate.evaluation.scores]
        return replace(context.scorer.results(candidate.proposal.source, asked, forgive=True), failure=None)
    return context.scorer.results(candidate.proposal.source, questions)


def _terms(context: EvaluationContext, evaluator: ValidationEvaluator) -> Constraints:
    config, search = context.config, context.config.search
    viewer = partial(evaluator.view, context.runtime, config.harness.max_pixels)
    unavailable = ["perceive"] if config.detector.backend == "none" else []
    clips = sorted(map(context.clip, context.dataset.side("validation")), key=lambda clip: clip.duration_s)
    median = clips[len(clips) // 2]
    return Constraints(
        limits=config.harness,
        max_frames=search.max_frames,
        families=tuple(name for name in search.families if name not in unavailable),
        kinds=context.dataset.kinds,
        feedback=search.feedback_level,
        viewer=viewer if search.feedback_level == "multimodal" else None,
        seed=search.seed,
        own_scorer=config.data.scorer is not None,
        probabilities=context.gives_probabilities,
        clip=ClipShape(median.duration_s, median.n_frames / median.duration_s),
    )
