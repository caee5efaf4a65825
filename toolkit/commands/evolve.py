"""`evolve`: a whole search, then held-out scoring."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import optuna
from filelock import FileLock

from harness.errors import InputError
from harness.runtime.services import Models
from harness.seeds import seed_source, starting_seeds
from harness.usage import FAMILIES
from stages.loop import Search
from stages.plan import Plan
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.terms import Terms
from stages.protocols import Proposer
from stages.records import Proposal
from stages.srsi import run_srsi
from toolkit.config import ConfigSource, Overrides, load_config
from toolkit.data.questions import Question
from toolkit.held_out import Champion, Comparison, HeldOut, Standing
from toolkit.progress import Progress
from toolkit.scoring import BlindfoldedEvaluator
from toolkit.settings import Config
from toolkit.tracking.ledger import MlflowLedger
from toolkit.tracking.records import log_questions, start_top_run
from toolkit.tracking.store import Tracker
from toolkit.workbench import open_workbench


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
    comparisons: list[
        Comparison
    ]  # with the best seed first, then with the simple seeds at the champion's frames
    validation: Size
    held_out: Size
    seconds: float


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
    seeds = _seeds(settings)
    with open_workbench(settings, ("validation", "held-out"), progress, models) as bench:
        bench.runtime.services.retriever.check()
        bench.runtime.services.detector.check()
        storage = _race_storage(settings.search.race_storage)
        tracker = Tracker(create=True)
        validation, held_out = bench.dataset.side("validation"), bench.dataset.side("held-out")
        name = f"{settings.search.method} {time.strftime('%Y-%m-%d %H:%M')}"
        with tracker.running(start_top_run(tracker, name, "search", settings, bench.dataset)) as run_id:
            progress.started(run_id)
            log_questions(tracker, run_id, bench.dataset)
            ledger = MlflowLedger(tracker, run_id, bench.scorer, validation, len(held_out), progress)
            search = Search(
                proposer or _proposer(settings),
                BlindfoldedEvaluator(bench.scorer, validation),
                ledger,
                Plan.of(settings.search.candidates),
                settings.search.seed,
            )
            finalists = run_srsi(search, seeds, storage, run_id)
            ending = HeldOut(bench, tracker, run_id, ledger.run_ids, progress).score(search, finalists)
            seconds = time.monotonic() - started
            result = EvolveResult(
                run_id, len(search.evolved), *ending, Size.of(validation), Size.of(held_out), seconds
            )
            tracker.log_json(run_id, "summary.json", result)
    return result


def _seeds(settings: Config) -> list[Proposal]:
    names = starting_seeds(detection=settings.detector.backend != "none")
    return [Proposal(name, seed_source(name, settings.harness.frames)) for name in names]


def _proposer(settings: Config) -> Proposer:
    detection, search = settings.detector.backend != "none", settings.search
    families = tuple(name for name in FAMILIES if detection or name != "perceive")
    return BuiltinProposer(Terms(settings.harness, search.max_frames, families, seed=search.seed))


def _race_storage(url: str) -> optuna.storages.RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        # Two processes that create its tables at once would collide.
        with (
            FileLock(url.removeprefix("sqlite:///") + ".lock")
            if url.startswith("sqlite:///")
            else nullcontext()
        ):
            return optuna.storages.RDBStorage(url)
    except Exception as error:  # SQLAlchemy's, Optuna's or a database driver's
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"search.race_storage: {url} cannot be opened: {cause}. Give an SQLAlchemy URL."
        ) from None
