"""The settings under which a harness runs after its search: those of its exported file, or of its run."""

from operator import attrgetter
from typing import TYPE_CHECKING

from harness.machine import is_writable
from harness.settings import CacheSettings
from toolkit.config.exported import KEYS, read_settings
from toolkit.config.foreign import adopted, with_own_config
from toolkit.config.loading import ConfigSource, Overrides, fallback_config, load_config
from toolkit.config.names import RUN_ID, is_file_name
from toolkit.config.settings import Config
from toolkit.data.settings import DataSettings
from toolkit.evaluation.harnesses import read_file

if TYPE_CHECKING:
    from toolkit.tracking.store import Tracker


def settings_for(harness: str, config: ConfigSource | None, overrides: Overrides) -> Config:
    """For `ask` and `predict`. Without `config`: an exported file's own, a run's, or the quickstart's."""
    own = read_settings(harness, read_file(harness)) if is_file_name(harness) else None
    if own is not None:
        return (
            with_own_config(harness, own, config, overrides) if config else adopted(harness, own, overrides)
        )
    if RUN_ID.fullmatch(harness):
        from toolkit.tracking.records import tracked_config
        from toolkit.tracking.store import Tracker

        tracked = tracked_config(tracker := Tracker(create=False), harness)
        if config:
            chosen = load_config(config, overrides)
        else:
            chosen = _of_run(tracker, harness, tracked.model_copy(update={"data": DataSettings()}), overrides)
        is_open = chosen.data.open if "open" in chosen.data.model_fields_set else tracked.data.open
        return load_config(chosen, {"data.open": is_open})
    return load_config(config or fallback_config(), overrides)


def run_settings(tracker: "Tracker", run_id: str, overrides: Overrides, *, scorer: bool = True) -> Config:
    """A run's config under the overrides, for a command that is given none and will run a harness.

    Another user's run has no more say than an exported file. Without `scorer`, its `data.scorer` is dropped.
    """
    from toolkit.tracking.records import tracked_config

    tracked = tracked_config(tracker, run_id)
    return _of_run(
        tracker, run_id, tracked if scorer else load_config(tracked, {"data.scorer": None}), overrides
    )


def _of_run(tracker: "Tracker", run_id: str, tracked: Config, overrides: Overrides) -> Config:
    if author := tracker.other_author(run_id):
        data = {f"data.{key}": value for key, value in tracked.data.model_dump(exclude_unset=True).items()}
        theirs = {key: attrgetter(key)(tracked) for key in KEYS if key != "data.open"} | data
        return adopted(f"Run {run_id} of the user {author!r}", theirs, overrides)
    if not is_writable(tracked.cache.dir):
        tracked = load_config(tracked, {"cache.dir": CacheSettings().dir})
    return load_config(tracked, overrides)
