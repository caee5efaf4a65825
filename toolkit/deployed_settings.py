"""The settings under which `ask` and `predict` run a harness."""

import re

from harness.errors import InputError
from toolkit.config import ConfigSource, Overrides, fallback_config, load_config
from toolkit.data.settings import DataSettings
from toolkit.exported import PORTABLE, read_settings
from toolkit.harnesses import RUN_ID, is_file_name, read_file
from toolkit.settings import Config

# Spelt out, since URL parsers disagree on the host of an odd address.
_LOOPBACK = re.compile(r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/[\w./-]*)?")
_LOCAL_KEY = "VH_LOCAL_API_KEY"


def settings_for(harness: str, config: ConfigSource | None, overrides: Overrides) -> Config:
    """Without `config`: an exported file's own, a run's own, or else the quickstart's."""
    own = read_settings(harness, read_file(harness)) if is_file_name(harness) else None
    if own is not None:
        return _exported(harness, own, config, overrides)
    if RUN_ID.fullmatch(harness):
        from toolkit.tracking.records import tracked_config
        from toolkit.tracking.store import Tracker

        tracked = tracked_config(Tracker(create=False), harness)
        chosen = load_config(config or tracked.model_copy(update={"data": DataSettings()}), overrides)
        is_open = chosen.data.open if "open" in chosen.data.model_fields_set else tracked.data.open
        return load_config(chosen, {"data.open": is_open})
    return load_config(config or fallback_config(), overrides)


def _exported(name: str, own: dict[str, object], config: ConfigSource | None, overrides: Overrides) -> Config:
    try:
        base = load_config("default", own)
    except InputError as error:
        raise InputError(*(problem.replace("--set", name, 1) for problem in error.problems)) from None
    chosen = load_config(config or Config(), overrides)
    given = {f"{section}.{key}" for section, settings in chosen for key in settings.model_fields_set}
    if config:
        return load_config(chosen, {key: own[key] for key in own if key in PORTABLE and key not in given})
    settings = load_config(base, overrides)
    executor = settings.executor
    if executor.backend != "openai" or "executor.base_url" in given:
        return settings
    # Anybody may have written the address: it gets frames only on this machine, and none of the usual keys.
    if "executor.api_key_env" in given or not all(map(_LOOPBACK.fullmatch, executor.replicas)):
        raise InputError(
            f"{name} names the server {executor.base_url!r}, and a file may not choose who gets your key or "
            "your frames. Choose the server with --set executor.base_url=URL, or with --config."
        )
    return load_config(settings, {"executor.api_key_env": _LOCAL_KEY})
