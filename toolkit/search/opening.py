"""Beginning a search so that it can be resumed, and taking one up again."""

import logging
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

from optuna.storages import BaseStorage

from harness.errors import DeadEndError, InputError
from harness.runtime.services import Models
from stages.protocols import Proposer
from toolkit.config.loading import ConfigSource, Overrides
from toolkit.config.settings import Config
from toolkit.evaluation.context import EvaluationContext
from toolkit.progress import Progress
from toolkit.resume.answers import keep_answers
from toolkit.resume.journal import JOURNALS, DivergedError, Journal
from toolkit.resume.manifest import (
    Data,
    Manifest,
    Place,
    changed_models,
    models_of,
    raised_caps,
    refuse,
    resumed_config,
)
from toolkit.resume.tracker import ResumingTracker
from toolkit.search.preflight import open_search_context
from toolkit.tracking.databases import race_storage
from toolkit.tracking.records import (
    CAPPED_BY,
    CONTINUES,
    REVISION,
    log_config,
    log_questions,
    top_tags,
    tracked_config,
)
from toolkit.tracking.store import BASIS, CHANGED, Tracker

_SEEN = "Held-out has been seen before, so keep this result whether or not it is the better one."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sitting:
    """One process's work on a search. Leaving it without an error finishes the search."""

    context: EvaluationContext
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
        name = uuid.uuid4().hex
        with self._context(config, config.search.seeds or (), name, self.progress) as context:
            stores = race_storage(config.search.race_storage), Tracker(create=True)
            with closing(Journal(name)) as journal, self._new_search(context, journal, *stores) as sitting:
                yield sitting

    @contextmanager
    def take_up(
        self, search: Any, source: ConfigSource | None, overrides: Overrides, why_anew: str | None = None
    ) -> Iterator[Sitting]:
        """The search itself or, if it cannot go the same way again, a new one that has all it paid for."""
        run_id = search.info.run_id
        with closing(_journal_of(search)) as journal, self._advising(run_id), ExitStack() as stack:
            manifest = Manifest.model_validate(journal.noted("basis"))
            place = Place.model_validate(journal.noted("place") or manifest.place)
            config = resumed_config(place.here(), source, overrides)
            self.progress.resumed((journal.noted("spent") or {}).get("seconds", 0))
            revision, progress = journal.noted("revision") or journal.name, _Unhurried(self.progress, journal)
            context = stack.enter_context(self._context(config, (), revision, cast(Progress, progress)))
            stack.callback(journal.close)  # before the bench
            context = replace(
                context, harnesses=manifest.seeds
            )  # `latest`, or a file's content, may have changed
            data = Data.of(context.dataset, context.runtime.videos)
            models = models_of(context, self.models, self.proposer)
            has_scorer = bool(manifest.place.settings["data"]["scorer"] and config.data.scorer)
            changed = manifest.data.differences(data, any_scorer=has_scorer)  # its marks are compared instead
            refuse([*changed, *changed_models(manifest.models, models)])
            storage = race_storage(config.search.race_storage)
            is_read_anew = manifest.data.is_read_anew(data)
            is_mended = data.fingerprint != manifest.data.fingerprint and not is_read_anew
            if caps := raised_caps(place.here(), config):
                why_anew = f"under a higher search.{' and search.'.join(caps)}"
            elif is_read_anew:
                why_anew = "whose rows are now read or split in another way"
            if why_anew:
                tracker = Tracker(create=True)
                progress.journal = heir = stack.enter_context(closing(Journal(uuid.uuid4().hex)))
                journal.hand_on(heir)
                heir.note("revision", revision)
                heir.note("notes", [_origin(search, why_anew, heir.noted("notes"))])
                with self._new_search(
                    context, heir, storage, tracker, run_id, is_mended=is_mended
                ) as sitting:
                    journal.discard()
                    yield sitting
                return
            tracker = ResumingTracker(journal, run_id)
            if place.changes_in(config):  # a ResumingTracker writes nothing while it replays
                Tracker(create=False).log_json(run_id, CHANGED, manifest.place.changes_in(config))
            journal.note("place", Place.of(config).model_dump(mode="json"))
            sitting = Sitting(context, journal, tracker, run_id, storage)
            with self._working(sitting, manifest.model_copy(update={"data": data}), is_mended):
                yield sitting

    @contextmanager
    def _new_search(
        self,
        context: EvaluationContext,
        journal: Journal,
        storage: BaseStorage,
        tracker: Tracker,
        continues: str | None = None,
        *,
        is_mended: bool = False,
    ) -> Iterator[Sitting]:
        manifest = Manifest(
            place=Place.of(context.config),
            data=Data.of(context.dataset, context.runtime.videos),
            models=models_of(context, self.models, self.proposer),
            seeds=context.harnesses,
        )
        # Before there is a run, so that every run can be resumed.
        journal.note("basis", manifest.model_dump(mode="json"))
        journal.note("place", None)
        rules = context.config.search
        title = f"{rules.method}-{rules.seed} {time.strftime('%b %d %H:%M')} {rules.feedback_level}"
        tags = top_tags("search", context) | {"vh.journal": journal.name, CONTINUES: continues}
        tags[REVISION] = journal.noted("revision")
        sitting = Sitting(context, journal, tracker, tracker.start(title, tags), storage)
        with self._advising(sitting.run_id), self._working(sitting, manifest, is_mended):
            yield sitting

    def _context(
        self, config: Config, seeds: Sequence[str], revision: str, progress: Progress
    ) -> AbstractContextManager[EvaluationContext]:
        is_own = self.proposer is not None
        return open_search_context(
            config, seeds, progress, self.models, own_proposer=is_own, revision=revision
        )

    @contextmanager
    def _working(self, sitting: Sitting, manifest: Manifest, is_mended: bool) -> Iterator[None]:
        """`is_mended` says whether the user's scorer has been edited since the journal got its marks."""
        tracker, journal, run_id = sitting.tracker, sitting.journal, sitting.run_id
        try:
            with tracker.running(run_id):
                log_config(tracker, run_id, manifest.place.settings)
                log_questions(tracker, run_id, sitting.context.dataset)
                self.progress.started(run_id)
                keep_answers(sitting.context, journal, mended_scorer=is_mended)
                yield
                tracker.log_json(run_id, BASIS, manifest)
        except DeadEndError:
            journal.discard()
            raise
        if CAPPED_BY not in tracker.run(run_id).data.tags:  # else it may yet go on under a higher cap
            journal.discard()

    @contextmanager
    def _advising(self, run_id: str) -> Iterator[None]:
        """Whatever stops the search carries a note of how to go on."""
        try:
            yield
        except (DeadEndError, DivergedError):
            raise
        except BaseException as error:
            if any(note.startswith("To go on") for note in getattr(error, "__notes__", ())):
                raise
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
        self.journal = journal

    def answered(self, done: int, total: int) -> None:
        if not (self.journal.replaying or self.journal.inheriting):
            self._progress.answered(done, total)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._progress, name)


def newest_heir(tracker: Tracker, search: Any) -> Any:
    """The search itself, unless another has gone on from it."""
    heirs = {run.data.tags.get(CONTINUES): run for run in reversed(tracker.searches())}
    while search.info.run_id in heirs:
        search = heirs.pop(search.info.run_id)
    return search


def _origin(search: Any, why: str, earlier: Sequence[str] | None) -> str:
    is_seen = "vh.champion" in search.data.tags or any(_SEEN in note for note in earlier or ())
    origin = f"This search goes on from {search.info.run_id}, {why}, and does not pay for its replies again."
    logger.warning("%s", origin := f"{origin} {_SEEN}" if is_seen else origin)
    return origin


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
    if search.info.status == "FINISHED" and not Journal.exists(name):
        # Its replies are still in the cache, under the name of the journal that it had.
        tracker, journal = Tracker(create=False), Journal(uuid.uuid4().hex)
        journal.note("basis", tracker.read_json(run_id, BASIS))
        journal.note("place", Place.of(tracked_config(tracker, run_id)).model_dump(mode="json"))
        journal.note("revision", search.data.tags.get(REVISION, name))
        return journal
    if not Journal.exists(name):
        raise InputError(
            f"Search {run_id} has no journal in {JOURNALS.absolute() / name}. "
            "Run this in the folder that it ran in, or move its journal here. "
            "If it stopped because every seed or proposal failed, start a new one."
        )
    return Journal(name)
