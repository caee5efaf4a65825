"""Beginning a search so that it can be resumed, and taking one up again."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

from optuna.storages import BaseStorage

from harness.errors import DeadEndError, InputError
from harness.runtime.services import Models
from stages.protocols import Proposer
from toolkit.config import ConfigSource, Overrides
from toolkit.preflight import open_search_bench
from toolkit.progress import Progress
from toolkit.resume.answers import keep_answers
from toolkit.resume.basis import Basis, Data, Place, changed_models, models_of, refuse, resumed_config
from toolkit.settings import Config
from toolkit.tracking.databases import race_storage
from toolkit.tracking.journal import JOURNALS, DivergedError, Journal
from toolkit.tracking.records import log_config, log_questions, top_tags
from toolkit.tracking.resuming import ResumingTracker
from toolkit.tracking.store import BASIS, CHANGED, Tracker
from toolkit.workbench import Workbench


@dataclass(frozen=True)
class Sitting:
    """One process's work on a search. Leaving it without an error finishes the search."""

    bench: Workbench
    journal: Journal
    tracker: Tracker
    run_id: str
    storage: BaseStorage


@dataclass(frozen=True)
class Opener:
    progress: Progress
    models: Models | None
    proposer: Proposer | None

    @contextmanager
    def begin(self, config: Config) -> Iterator[Sitting]:
        name, rules = uuid.uuid4().hex, config.search
        with self._bench(config, rules.seeds or (), name, self.progress) as bench:
            storage, tracker = race_storage(rules.race_storage), Tracker(create=True)
            basis = Basis(
                place=Place.of(bench.config),
                data=Data.of(bench.dataset, bench.runtime.videos),
                models=models_of(bench, self.models, self.proposer),
                seeds=bench.harnesses,
            )
            with closing(Journal(name)) as journal:
                # Before there is a run, so that every run can be resumed.
                journal.note("basis", basis.model_dump(mode="json"))
                title = f"{rules.method}-{rules.seed} {time.strftime('%b %d %H:%M')} {rules.feedback_level}"
                run_id = tracker.start(title, top_tags("search", bench.dataset) | {"vh.journal": name})
                sitting = Sitting(bench, journal, tracker, run_id, storage)
                with self._advising(run_id), self._working(sitting, basis, basis.data):
                    yield sitting

    @contextmanager
    def take_up(self, search: Any, source: ConfigSource | None, overrides: Overrides) -> Iterator[Sitting]:
        run_id = search.info.run_id
        with closing(_journal_of(search)) as journal, self._advising(run_id), ExitStack() as stack:
            basis = Basis.model_validate(journal.noted("basis"))
            place = Place.model_validate(journal.noted("place") or basis.place)
            config = resumed_config(place.here(), source, overrides)
            self.progress.resumed((journal.noted("spent") or {}).get("seconds", 0))
            progress = cast(Progress, _Unhurried(self.progress, journal))
            bench = stack.enter_context(self._bench(config, (), journal.name, progress))
            stack.callback(journal.close)  # before the bench
            bench = replace(bench, harnesses=basis.seeds)  # `latest`, or a file's content, may have changed
            data = Data.of(bench.dataset, bench.runtime.videos)
            models = models_of(bench, self.models, self.proposer)
            has_scorer = bool(basis.place.settings["data"]["scorer"] and config.data.scorer)
            changed = basis.data.differences(data, any_scorer=has_scorer)  # its marks are compared instead
            refuse([*changed, *changed_models(basis.models, models)])
            tracker = ResumingTracker(journal, run_id)
            storage = race_storage(config.search.race_storage)
            if place.changes_in(config):  # a ResumingTracker writes nothing while it replays
                Tracker(create=False).log_json(run_id, CHANGED, basis.place.changes_in(config))
            journal.note("place", Place.of(config).model_dump(mode="json"))
            sitting = Sitting(bench, journal, tracker, run_id, storage)
            with self._working(sitting, basis, data):
                yield sitting

    @contextmanager
    def _bench(
        self, config: Config, seeds: Sequence[str], journal_name: str, progress: Progress
    ) -> Iterator[Workbench]:
        """An endpoint's unnamed weights get the search's name, under which a cluster's caches find them."""
        executor = config.executor
        if executor.backend == "openai" and not executor.revision:
            named = executor.model_copy(update={"revision": journal_name})
            config = config.model_copy(update={"executor": named})
        is_own = self.proposer is not None
        with open_search_bench(config, seeds, progress, self.models, own_proposer=is_own) as bench:
            yield replace(bench, config=bench.config.model_copy(update={"executor": executor}))

    @contextmanager
    def _working(self, sitting: Sitting, basis: Basis, data: Data) -> Iterator[None]:
        """`data` is that of the basis, but for a scorer that was mended."""
        tracker, journal, run_id = sitting.tracker, sitting.journal, sitting.run_id
        try:
            with tracker.running(run_id):
                log_config(tracker, run_id, basis.place.settings)
                log_questions(tracker, run_id, sitting.bench.dataset)
                self.progress.started(run_id)
                keep_answers(sitting.bench, journal, mended_scorer=data != basis.data)
                yield
                tracker.log_json(run_id, BASIS, basis.model_copy(update={"data": data}))
        except DeadEndError:
            journal.discard()
            raise
        journal.discard()

    @contextmanager
    def _advising(self, run_id: str) -> Iterator[None]:
        """Whatever stops the search carries a note of how to go on."""
        try:
            yield
        except (DeadEndError, DivergedError):
            raise
        except BaseException as error:
            error.add_note(
                f'To go on, call toolkit.evolve(resume="{run_id}") with the same proposer and models.'
                if self.models or self.proposer
                else f"To go on: vh-toolkit evolve --resume {run_id}"
            )
            raise


class _Unhurried:
    """Progress that hears of no replayed answer, whose speed would mislead its estimate of the time left."""

    def __init__(self, progress: Progress, journal: Journal) -> None:
        self._progress = progress
        self._journal = journal

    def answered(self, done: int, total: int) -> None:
        if not self._journal.replaying:
            self._progress.answered(done, total)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._progress, name)


def _journal_of(search: Any) -> Journal:
    run_id, name = search.info.run_id, search.data.tags.get("vh.journal")
    if search.info.lifecycle_stage != "active":
        raise InputError(f"Search {run_id} is deleted in MLflow. Restore it there to resume it.")
    if name is None:
        raise InputError(
            f"Search {run_id} was begun by a release that kept no journal, so it cannot be resumed. "
            "Start a new one: with the same cache it pays for few calls twice, if `executor.revision` is set "
            "or the model is local."
        )
    if not Journal.exists(name):
        raise InputError(
            f"Search {run_id} has no journal in {JOURNALS.absolute() / name}. "
            "Run this in the folder that it ran in, or move its journal here. "
            "If it stopped because every seed or proposal failed, start a new one."
        )
    return Journal(name)
