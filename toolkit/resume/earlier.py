"""A search that has stopped, as the one that goes on from it needs to know it."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from harness.errors import InputError
from toolkit.config.loading import ConfigSource, Overrides, load_config
from toolkit.config.settings import Config
from toolkit.resume.journal import Journal, PlanChangedError
from toolkit.resume.manifest import Manifest, SavedConfig, raised_caps, resumed_config
from toolkit.tracking.journals import JOURNAL, JOURNALS, has_journal
from toolkit.tracking.records import CONTINUES, REVISION, tracked_config
from toolkit.tracking.store import CHANGED, MANIFEST, Tracker

_SEEN = "Held-out has been seen before, so keep this result whether or not it is the better one."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EarlierSearch:
    """It goes on in its own run if it can go the same way again, and else in a new one."""

    run: Any  # MLflow's
    journal: Journal | None  # None if it finished, which leaves its replies only in the cache
    manifest: Manifest  # as it began
    last_config: SavedConfig
    revision: str  # under which the cache holds a server's replies to it
    config: Config  # to go on with
    why_new: str | None = None  # why it needs a new run, as a phrase that follows its id

    @property
    def run_id(self) -> str:
        return str(self.run.info.run_id)

    @property
    def seconds(self) -> float:
        return float(((self.journal and self.journal.noted("spent")) or {}).get("seconds", 0))

    def require_same(self, now: Manifest) -> None:
        """Raises InputError if the data or the models differ."""
        self.manifest.require_same(now)
        if self.manifest.data.is_read_anew(now.data) and not self.why_new:
            raise PlanChangedError("whose rows are now read or split in another way")

    def record_changes(self, journal: Journal) -> None:
        """For later commands and resumes, which use the settings that the search last ran with."""
        if self.last_config.changes_in(self.config):
            Tracker(create=False).log_json(self.run_id, CHANGED, self.manifest.place.changes_in(self.config))
        journal.note("place", SavedConfig.of(self.config).model_dump(mode="json"))

    def hand_on(self, journal: Journal) -> None:
        """Fill the new run's journal with all that was paid for, and with a note of where it came from."""
        if self.journal:
            self.journal.copy_to(journal)
        note = (
            f"This search goes on from {self.run_id}, {self.why_new}, and does not pay for its replies again."
        )
        if "vh.champion" in self.run.data.tags or any(_SEEN in one for one in journal.noted("notes") or ()):
            note += f" {_SEEN}"
        logger.warning("%s", note)
        journal.note("notes", [note])


@contextmanager
def open_earlier(
    run: Any, source: ConfigSource | None, overrides: Overrides, why_new: str | None
) -> Iterator[EarlierSearch]:
    """Raises InputError if it cannot be resumed, or not with these settings."""
    tracker, run_id, tags = Tracker(create=False), run.info.run_id, run.data.tags
    if author := tracker.other_author(run_id):
        source = _whole_config(source, author)
    _require_resumable(run)

    def found(journal: Journal | None, manifest: Manifest, last: SavedConfig, revision: str) -> EarlierSearch:
        config = resumed_config(last.here(), source, overrides)
        earlier = EarlierSearch(run, journal, manifest, last, revision, config, why_new)
        if caps := raised_caps(last.here(), config):
            return replace(earlier, why_new=f"under a higher search.{' and search.'.join(caps)}")
        return earlier

    if not has_journal(run):
        manifest = Manifest.model_validate(tracker.read_json(run_id, MANIFEST))
        last = SavedConfig.of(tracked_config(tracker, run_id))
        yield found(None, manifest, last, tags.get(REVISION, tags[JOURNAL]))
        return
    with closing(Journal(tags[JOURNAL]).open()) as journal:
        manifest = Manifest.model_validate(journal.noted("basis"))
        last = SavedConfig.model_validate(journal.noted("place") or manifest.place)
        yield found(journal, manifest, last, journal.noted("revision") or journal.name)


def latest_continuation(tracker: Tracker, search: Any) -> Any:
    """The search itself, unless another has gone on from it."""
    later = {run.data.tags.get(CONTINUES): run for run in reversed(tracker.searches())}
    while search.info.run_id in later:
        search = later.pop(search.info.run_id)
    return search


def _whole_config(config: ConfigSource | None, author: str) -> Config:
    """With every key set, so that another user's search brings no server, key or program of its own."""
    if config is None:
        raise InputError(
            f"That search is by the user {author!r}, and its settings name servers and programs. "
            "Read its config.yaml, and give that or your own copy with --config."
        )
    return Config.model_validate(load_config(config).model_dump())


def _require_resumable(search: Any) -> None:
    run_id, name = search.info.run_id, search.data.tags.get(JOURNAL)
    if search.info.lifecycle_stage != "active":
        raise InputError(f"Search {run_id} is deleted in MLflow. Restore it there to resume it.")
    if name is None:
        raise InputError(
            f"Search {run_id} was begun by a release that kept no journal, so it cannot be resumed. "
            "Start a new one: with the same cache it pays for few calls twice, if `executor.revision` is set "
            "or the model is local."
        )
    if search.info.status != "FINISHED" and not has_journal(search):
        raise InputError(
            f"Search {run_id} has no journal in {JOURNALS.absolute() / name}. "
            "Run this in the folder that it ran in, or move its journal here. "
            "If it stopped because every seed or proposal failed, start a new one."
        )
