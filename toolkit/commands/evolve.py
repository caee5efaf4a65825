"""`evolve`: a whole search, then held-out scoring, the audit and the report."""

import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import optuna

from harness.errors import InputError
from harness.runtime.services import Models
from stages.loop import Search
from stages.proposers.factory import open_proposer
from stages.proposers.terms import Terms
from stages.protocols import Proposer
from stages.records import Candidate
from stages.search import run_search
from stages.seeding import default_seeds
from toolkit.askable import drop_unaskable
from toolkit.config import ConfigSource, Overrides, load_config
from toolkit.ending import Ending, EvolveResult
from toolkit.feedback import ValidationEvaluator
from toolkit.preflight import answers_left, open_search_bench
from toolkit.progress import Progress
from toolkit.scoring import Sheet
from toolkit.search_run import SearchRun
from toolkit.spending import Meter
from toolkit.tracking.ledger import MlflowLedger
from toolkit.tracking.records import log_questions, start_top_run
from toolkit.tracking.store import Tracker, creation_lock
from toolkit.workbench import Workbench


def evolve(
    config: ConfigSource = "quickstart",
    overrides: Overrides = (),
    *,
    progress: Progress | None = None,
    proposer: Proposer | None = None,
    models: Models | None = None,
) -> EvolveResult:
    """Search for a better harness, tracking every candidate in MLflow.

    `config` is a preset's name or a YAML file; `overrides` is like {"search.seed": 1}. `proposer`
    and `models` take the place of those that the config names. Raises InputError, before anything
    is spent or tracked, for bad input, and ToolkitError for other failures.
    """
    started = time.monotonic()
    settings, progress = load_config(config, overrides), progress or Progress()
    with open_search_bench(
        settings, settings.search.seeds or (), progress, models, own_proposer=proposer is not None
    ) as bench:
        settings = bench.config
        storage = _race_storage(settings.search.race_storage)
        tracker, rules = Tracker(create=True), settings.search
        name = f"{rules.method}-{rules.seed} {time.strftime('%b %d %H:%M')} {rules.feedback_level}"
        with tracker.running(start_top_run(tracker, name, "search", settings, bench.dataset)) as run_id:
            log_questions(tracker, run_id, bench.dataset)
            progress.started(run_id)
            meter = Meter(bench.scorer.tally, started)
            with meter.timing("evaluating_s"):
                bench = drop_unaskable(bench, "validation", tracker, run_id)
            evaluator = ValidationEvaluator(
                meter.timed(bench.scorer, "evaluating_s"),
                bench.dataset.side("validation"),
                rules.feedback_level,
            )
            sheet_of = partial(_sheet, bench, evaluator)
            ledger = MlflowLedger(tracker, run_id, sheet_of, partial(answers_left, bench), meter, progress)
            terms = _terms(bench, evaluator)
            opened = nullcontext(proposer) if proposer else open_proposer(settings.proposer, terms, ledger)
            with opened as chosen:
                search = Search(
                    meter.timed(chosen, "proposing_s"),
                    evaluator,
                    meter.timed(ledger, "tracking_s"),
                    rules,
                    tokens=partial(_proposer_tokens, meter),
                )
                seeds = bench.harnesses or default_seeds(terms)
                ledger.close_phase("set-up")
                finalists = run_search(search, seeds, storage, run_id)
            with meter.timing("evaluating_s"):
                bench = drop_unaskable(bench, "held-out", tracker, run_id)
            run = SearchRun(bench, tracker, run_id, ledger.run_ids, progress)
            return Ending(run, ledger, meter).conclude(search, finalists)


def _proposer_tokens(meter: Meter) -> float:
    return sum(amount for name, amount in meter.own().items() if name.startswith("proposer_"))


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
    return Terms(
        limits=config.harness,
        max_frames=search.max_frames,
        families=tuple(name for name in search.families if name not in unavailable),
        kinds=bench.dataset.kinds,
        feedback=search.feedback_level,
        viewer=viewer if search.feedback_level == "multimodal" else None,
        seed=search.seed,
        own_scorer=config.data.scorer is not None,
    )


def _race_storage(url: str) -> optuna.storages.BaseStorage:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if url in ("sqlite://", "sqlite:///:memory:"):  # SQLite would give each thread a database of its own
        return optuna.storages.InMemoryStorage()
    try:
        with creation_lock(url):
            return optuna.storages.RDBStorage(url)
    except Exception as error:  # SQLAlchemy's, Optuna's or a database driver's
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"search.race_storage: {url} cannot be opened: {cause}. Check the URL. For PostgreSQL, write "
            "postgresql://USER@HOST/DATABASE, set PGPASSWORD, and install the extra `cluster`."
        ) from None
