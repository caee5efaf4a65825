"""`evolve`: a whole search, then held-out scoring, the audit and the report."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from harness.errors import InputError
from harness.runtime.dry import ClipShape
from harness.runtime.services import Models
from stages.loop import Search
from stages.proposers.factory import open_proposer
from stages.proposers.terms import Terms
from stages.protocols import Proposer
from stages.records import Candidate
from stages.search import run_search
from stages.seeding import default_seeds
from toolkit.askable import drop_unaskable
from toolkit.config import ConfigSource, Overrides, fallback_config, load_config
from toolkit.ending import Ending, EvolveResult
from toolkit.feedback import ValidationEvaluator
from toolkit.preflight import answers_left
from toolkit.progress import Progress
from toolkit.readable import require_a_readable_seed
from toolkit.resume.basis import raised_caps, resumed_config
from toolkit.resume.finished import finished_result
from toolkit.resume.proposals import KeptProposals
from toolkit.resume.sitting import Opener, Sitting, newest_heir
from toolkit.scoring import Sheet
from toolkit.search_run import SearchRun
from toolkit.settings import Config
from toolkit.spending import Meter
from toolkit.tracking.journal import Journal, PlanChangedError
from toolkit.tracking.ledger import MlflowLedger
from toolkit.tracking.records import tracked_config
from toolkit.tracking.store import Tracker
from toolkit.workbench import Workbench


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
    bench, journal, tracker, run_id = sitting.bench, sitting.journal, sitting.tracker, sitting.run_id
    rules = bench.config.search
    meter = Meter(bench.scorer.tally, started, journal.noted("spent"))
    journal.spent = meter.totals
    with meter.timing("evaluating_s"):
        bench = drop_unaskable(bench, "validation", tracker, run_id)
        require_a_readable_seed(bench)
    evaluator = ValidationEvaluator(
        meter.timed(bench.scorer, "evaluating_s"), bench.dataset.side("validation"), rules.feedback_level
    )
    sheet_of = partial(_sheet, bench, evaluator)
    ledger = MlflowLedger(tracker, journal, run_id, sheet_of, partial(answers_left, bench), meter, progress)
    terms = _terms(bench, evaluator)
    with nullcontext(own) if own else open_proposer(bench.config.proposer, terms, ledger) as proposer:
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
        seeds = bench.harnesses or default_seeds(terms)
        ledger.close_phase("set-up")
        finalists = run_search(search, seeds, sitting.storage, run_id)
    with meter.timing("evaluating_s"):
        bench = drop_unaskable(bench, "held-out", tracker, run_id)
    run = SearchRun(bench, tracker, journal, run_id, ledger.run_ids, progress)
    return Ending(run, ledger, meter).conclude(search, finalists)


def _clock(journal: Journal, meter: Meter) -> float:
    """It stands still while the search is stopped, and a replay reads what was read before."""
    reading = journal.once("clock", lambda: meter.totals()["seconds"] - (journal.noted("clock_lag_s") or 0))
    if journal.inheriting:  # the rest of the earlier search, such as its held-out, does not count
        journal.note("clock_lag_s", meter.totals()["seconds"] - reading)
    return reading


def _sheet(bench: Workbench, evaluator: ValidationEvaluator, candidate: Candidate) -> Sheet:
    """A stopped candidate's has only what it was asked, though a twin may have been asked more."""
    questions = bench.dataset.side("validation")
    if candidate.stopped:
        pairs = zip(evaluator.question_ids, questions, strict=True)
        asked = [question for key, question in pairs if key in candidate.evaluation.scores]
        return replace(bench.scorer.sheet(candidate.proposal.source, asked, forgive=True), failure=None)
    return bench.scorer.sheet(candidate.proposal.source, questions)


def _terms(bench: Workbench, evaluator: ValidationEvaluator) -> Terms:
    config, search = bench.config, bench.config.search
    viewer = partial(evaluator.view, bench.runtime, config.harness.max_pixels)
    unavailable = ["perceive"] if config.detector.backend == "none" else []
    clips = sorted(map(bench.clip, bench.dataset.side("validation")), key=lambda clip: clip.duration_s)
    median = clips[len(clips) // 2]
    return Terms(
        limits=config.harness,
        max_frames=search.max_frames,
        families=tuple(name for name in search.families if name not in unavailable),
        kinds=bench.dataset.kinds,
        feedback=search.feedback_level,
        viewer=viewer if search.feedback_level == "multimodal" else None,
        seed=search.seed,
        own_scorer=config.data.scorer is not None,
        probabilities=bench.gives_probabilities,
        clip=ClipShape(median.duration_s, median.n_frames / median.duration_s),
    )
