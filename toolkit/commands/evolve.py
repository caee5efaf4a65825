"""`evolve`: a whole search, then held-out scoring."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import optuna

from harness.errors import InputError
from harness.guard import violations
from harness.runtime.services import Models
from stages.loop import Search
from stages.proposers.factory import check_proposer, open_proposer
from stages.proposers.terms import Terms
from stages.protocols import Proposer
from stages.search import run_search
from stages.seeding import default_seeds
from toolkit.config import ConfigSource, Overrides, load_config
from toolkit.data.questions import Question
from toolkit.feedback import ValidationEvaluator
from toolkit.held_out import Champion, Comparison, HeldOut, Standing
from toolkit.progress import Progress
from toolkit.tracking.ledger import MlflowLedger
from toolkit.tracking.records import log_questions, start_top_run
from toolkit.tracking.store import Tracker, creation_lock
from toolkit.workbench import Workbench, open_workbench


@dataclass(frozen=True)
class Size:
    questions: int
    videos: int

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "Size":
        return cls(len(questions), len({question.video for question in questions}))


@dataclass(frozen=True)
class EvolveResult:
    """Scores are in percent and gains in points."""

    run_id: str
    candidates: int  # evolved ones; the seeds come on top
    champion: Champion
    best_seed: Standing
    comparisons: list[Comparison]  # with the best seed, then the simple seeds at the champion's frames
    validation: Size
    held_out: Size
    seconds: float
    frame_cap: float | None  # `search.select_under_frames`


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
    with open_workbench(
        settings, ("validation", "held-out"), settings.search.seeds or (), progress, models
    ) as bench:
        settings = bench.config
        _check(bench, own_proposer=proposer is not None)
        storage = _race_storage(settings.search.race_storage)
        tracker = Tracker(create=True)
        validation, held_out = bench.dataset.side("validation"), bench.dataset.side("held-out")
        name = f"{settings.search.method} {time.strftime('%Y-%m-%d %H:%M')}"
        with tracker.running(start_top_run(tracker, name, "search", settings, bench.dataset)) as run_id:
            progress.started(run_id)
            log_questions(tracker, run_id, bench.dataset)
            ledger = MlflowLedger(tracker, run_id, bench.scorer, validation, len(held_out), progress)
            evaluator = ValidationEvaluator(bench.scorer, validation, settings.search.feedback_level)
            terms = _terms(bench, evaluator)
            opened = nullcontext(proposer) if proposer else open_proposer(settings.proposer, terms, ledger)
            with opened as chosen:
                search = Search(chosen, evaluator, ledger, settings.search)
                finalists = run_search(search, bench.harnesses or default_seeds(terms), storage, run_id)
            ending = HeldOut(bench, tracker, run_id, ledger.run_ids, progress).score(search, finalists)
            seconds, cap = time.monotonic() - started, settings.search.select_under_frames
            result = EvolveResult(
                run_id, len(search.evolved), *ending, Size.of(validation), Size.of(held_out), seconds, cap
            )
            tracker.log_json(run_id, "summary.json", result)
    return result


def _check(bench: Workbench, *, own_proposer: bool) -> None:
    """What a search needs beyond what an evaluation does."""
    config = bench.config
    problems = [
        f"search.seeds: {seed.name}, {problem}."
        for seed in bench.harnesses
        for problem in violations(seed.source)
    ]
    if problems:
        raise InputError(*problems)
    if not own_proposer:
        private = {
            config.cache.dir,
            *Tracker.local_paths(),
            *(question.path for question in bench.dataset.questions),
        }
        private |= {config.data.path.absolute()} if config.data.path else set()
        check_proposer(config.proposer, sorted(private), confined=bench.runtime.confined)
    bench.runtime.services.retriever.check()
    bench.runtime.services.detector.check()


def _terms(bench: Workbench, evaluator: ValidationEvaluator) -> Terms:
    config, search = bench.config, bench.config.search
    viewer = partial(evaluator.view, bench.runtime, config.harness.max_pixels)
    unavailable = ["perceive"] if config.detector.backend == "none" else []
    return Terms(
        limits=config.harness,
        max_frames=search.max_frames,
        families=tuple(name for name in search.families if name not in unavailable),
        grounding=bench.dataset.questions[0].grounding,
        feedback=search.feedback_level,
        viewer=viewer if search.feedback_level == "multimodal" else None,
        seed=search.seed,
    )


def _race_storage(url: str) -> optuna.storages.RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        with creation_lock(url):
            return optuna.storages.RDBStorage(url)
    except Exception as error:  # SQLAlchemy's, Optuna's or a database driver's
        cause = str(error).partition("\n")[0]
        raise InputError(f"search.race_storage: {url} cannot be opened: {cause}. Check the URL.") from None
