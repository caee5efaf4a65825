"""Resuming a search that has finished, which needs no model."""

from contextlib import closing
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.cache import Caches
from harness.errors import InputError, ToolkitError
from harness.video.clip import VideoLibrary
from toolkit.config.loading import ConfigSource, Overrides
from toolkit.config.settings import Config
from toolkit.data.dataset import load_dataset, read_questions
from toolkit.resume.manifest import DataDigests, Manifest, raised_caps, refuse, resumed_config
from toolkit.search.result import EvolveResult
from toolkit.tracking.journals import JOURNAL, delete_journal
from toolkit.tracking.reading import SearchReader
from toolkit.tracking.records import CAPPED_BY, tracked_config
from toolkit.tracking.store import MANIFEST, SUMMARY, Tracker


def finished_result(
    tracker: Tracker, search: Any, source: ConfigSource | None, overrides: Overrides
) -> EvolveResult | None:
    """None if it has not finished, or is given a higher cap.

    Raises InputError if the settings, or the data where it can still be read, are not its own.
    """
    if search.info.status != "FINISHED":
        return None
    run_id, tags = search.info.run_id, search.data.tags
    own = tracked_config(tracker, run_id)
    if raised_caps(own, config := resumed_config(own, source, overrides)):
        return None
    # Reading another user's data would run their code.
    if JOURNAL in tags and not tracker.other_author(run_id):
        if CAPPED_BY not in tags:
            delete_journal(search)  # if it was killed at the last moment
        if data := _data(config):
            refuse(Manifest.model_validate(tracker.read_json(run_id, MANIFEST)).data.differences(data))
    summary = tracker.read_json(run_id, SUMMARY)
    try:
        return TypeAdapter(EvolveResult).validate_python(_completed(tracker, run_id, summary))
    except ValidationError:
        raise InputError(
            f"Search {run_id} has finished, and its summary is of an earlier release. "
            f"`vh-toolkit analyze --run-id {run_id}` gives its result."
        ) from None


def _completed(tracker: Tracker, run_id: str, summary: dict[str, Any]) -> dict[str, Any]:
    """With the keys that summaries did not always have."""
    if "majority" in summary:
        return summary
    record = SearchReader(tracker).search(run_id)
    sides = {"validation": record.validation, "held_out": record.held_out}
    sizes = {name: {**summary.get(name, {}), "groups": len(set(side.units))} for name, side in sides.items()}
    floors = {"majority": record.held_out.majority, "majority_validation": record.validation.majority}
    return {"dropped": [], **summary, **sizes, **floors}


def _data(config: Config) -> DataDigests | None:
    try:
        with closing(Caches(config.cache)) as caches:
            library = VideoLibrary(caches.frames, config.video.decoder)
            return DataDigests.of(load_dataset(*read_questions(config), library, ()), library)
    except ToolkitError:
        return None
