"""Resuming a search that has finished, which needs no model."""

from contextlib import closing
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.cache import Caches
from harness.errors import InputError, ToolkitError
from harness.video.clip import VideoLibrary
from toolkit.config import ConfigSource, Overrides
from toolkit.data.dataset import load_dataset, read_questions
from toolkit.ending import EvolveResult
from toolkit.resume.basis import Basis, Data, refuse, resumed_config
from toolkit.settings import Config
from toolkit.tracking.journal import Journal
from toolkit.tracking.records import tracked_config
from toolkit.tracking.store import BASIS, SUMMARY, Tracker


def finished_result(
    tracker: Tracker, search: Any, source: ConfigSource | None, overrides: Overrides
) -> EvolveResult:
    """Raises InputError if the settings given, or the data where it can still be read, are not its own."""
    run_id = search.info.run_id
    config = resumed_config(tracked_config(tracker, run_id), source, overrides)
    if name := search.data.tags.get("vh.journal"):
        Journal.delete(name)  # if it was killed at the last moment
        if data := _data(config):
            refuse(Basis.model_validate(tracker.read_json(run_id, BASIS)).data.differences(data))
    summary = {"dropped": [], **tracker.read_json(run_id, SUMMARY)}  # earlier releases dropped none
    try:
        return TypeAdapter(EvolveResult).validate_python(summary)
    except ValidationError:
        raise InputError(
            f"Search {run_id} has finished, and its summary is of an earlier release. "
            f"`vh-toolkit analyze --run-id {run_id}` gives its result."
        ) from None


def _data(config: Config) -> Data | None:
    try:
        with closing(Caches(config.cache)) as caches:
            library = VideoLibrary(caches.frames, config.video.decoder)
            return Data.of(load_dataset(*read_questions(config), library, ()), library)
    except ToolkitError:
        return None
