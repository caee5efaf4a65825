"""Settings that somebody else may have written: an exported file's, or those of another user's run.

They may lower the user's limits. Raising one, loading a new model and choosing a server are the user's.
"""

import logging
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any

from harness.credentials import bare_urls
from harness.errors import InputError
from harness.plugins import is_plugin
from harness.settings import HarnessSettings
from toolkit.config.exported import PORTABLE
from toolkit.config.loading import PLUGIN_KEYS, ConfigSource, Overrides, given_keys, load_config
from toolkit.config.settings import Config

# Spelt out, since URL parsers disagree on the host of an odd address.
_LOOPBACK = re.compile(r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/[\w./-]*)?")
_LOCAL_KEY = "VH_LOCAL_API_KEY"
_LIMITS = (
    "search.max_frames",
    "detector.short_side",
    *(f"harness.{key}" for key in HarnessSettings.model_fields),
)
# These matter only to a harness that reaches them. The other limits shape its every call.
_BUDGETS = (
    "search.max_frames",
    *(
        f"harness.{key}"
        for key in ["call_frames", "calls", "tool_calls", "renders", "memory_chars", "cpu_s", "memory_mb"]
    ),
)
_CLIP_MODELS = ("ViT-B-32", "ViT-L-14-336")  # the paper's

logger = logging.getLogger(__name__)


def with_own_config(
    name: str, theirs: Mapping[str, object], config: ConfigSource, overrides: Overrides
) -> Config:
    """The user's config, with what belongs to the harness wherever that sets nothing."""
    base, chosen = _checked(name, theirs), load_config(config, overrides)
    given, portable = given_keys(chosen), [key for key in theirs if key in PORTABLE]
    raised = _raised_limits(base, [key for key in portable if key not in given])
    _refuse(name, {key: value for key, value in raised.items() if key not in _BUDGETS})
    taken = {key: theirs[key] for key in portable if key not in given and key not in raised}
    _warn_of_lower_limits(name, base, settings := load_config(chosen, taken), portable)
    return settings


def adopted(name: str, theirs: Mapping[str, object], overrides: Overrides) -> Config:
    """Their settings under the user's overrides, where the defaults are the user's limits."""
    base, given = _checked(name, theirs), given_keys(load_config(Config(), overrides))
    raised = _raised_limits(base, theirs)
    budgets = {key: attrgetter(key)(Config()) for key in raised if key in _BUDGETS}
    settings = load_config(load_config(base, budgets), overrides)
    needed = {key: value for key, value in raised.items() if key not in budgets} | dict(_new_models(settings))
    needed |= {key: named for key in PLUGIN_KEYS if is_plugin(named := attrgetter(key)(settings) or "")}
    _refuse(name, {key: value for key, value in needed.items() if key not in given})
    _warn_of_lower_limits(name, base, settings, theirs)
    executor = settings.executor
    if not executor.traits.is_server or "executor.base_url" in given:
        return settings
    # Anybody may have written the address: it gets frames only on this machine, and none of the usual keys.
    urls = str(theirs.get("executor.base_url", executor.base_url)).split(",")
    if "executor.api_key_env" in given or not all(map(_LOOPBACK.fullmatch, urls)):
        raise InputError(
            f"{name} names the server {executor.base_url!r}, and may not choose who gets your key or "
            "your frames. Choose the server with --set executor.base_url=URL, or with --config."
        )
    return load_config(settings, {"executor.api_key_env": _LOCAL_KEY})


def _checked(name: str, theirs: Mapping[str, object]) -> Config:
    if isinstance(url := theirs.get("executor.base_url"), str):  # an earlier release let some keys through
        theirs = {**theirs, "executor.base_url": bare_urls(url)}
    try:
        return load_config("default", theirs)
    except InputError as error:
        raise InputError(*(problem.replace("--set", name, 1) for problem in error.problems)) from None


def _raised_limits(theirs: Config, keys: Collection[str]) -> dict[str, object]:
    """Those above the defaults for every kind of question."""
    defaults = [
        Config(harness=HarnessSettings().for_kinds([kind])) for kind in ("choice", "open", "grounding")
    ]
    return {
        key: attrgetter(key)(theirs)
        for key in _LIMITS
        if key in keys and _size(theirs, key) > max(_size(default, key) for default in defaults)
    }


def _warn_of_lower_limits(name: str, theirs: Config, chosen: Config, keys: Collection[str]) -> None:
    limits = [key for key in _LIMITS if key in keys and _size(chosen, key) < _size(theirs, key)]
    if limits:
        logger.warning(
            "%s was scored under higher limits than yours and may answer otherwise. To allow them, add: %s",
            name,
            _flags({key: attrgetter(key)(theirs) for key in limits}),
        )


def _size(config: Config, key: str) -> Any:
    limit = attrgetter(key)(config)
    return float("inf") if limit is None else limit


def _new_models(settings: Config) -> Iterator[tuple[str, object]]:
    """The settings that would load a folder, steer the user's class, or download what
    is neither in a preset nor in the cache."""
    quickstart = load_config("quickstart")
    for role, section in settings.models.items():
        if is_plugin(section.backend):  # the user's class may take any of these as a folder or a server
            usual = Config().models[role]
            for key in section.role.exported:
                if getattr(section, key) != getattr(usual, key):
                    yield f"{role}.{key}", getattr(section, key)
        elif section.traits.has_model and not section.traits.is_server:
            name, revision = section.model_name, getattr(section, "revision", None)
            usual_names = section.role.backends[section.backend].model, quickstart.models[role].model_name
            is_usual = name in (*usual_names, *_CLIP_MODELS) and not revision
            is_folder = os.path.exists(os.path.expanduser(name))  # noqa: PTH110 (Path raises on a long name)
            if is_folder or not (is_usual or _is_cached(name, revision)):
                yield f"{role}.model", name
                if revision:
                    yield f"{role}.revision", revision


def _is_cached(model: str, revision: str | None = None) -> bool:
    from huggingface_hub import try_to_load_from_cache

    with suppress(OSError, ValueError):  # no name of the hub's
        return isinstance(try_to_load_from_cache(model, "config.json", revision=revision), str)
    return False


def _refuse(name: str, needed: Mapping[str, object]) -> None:
    if needed:
        raise InputError(
            f"{name} was scored with settings that only you may choose, since they raise your limits or load "
            f"a model or code. To run it as it was scored, add:\n  {_flags(needed)}\n"
            "To run it under values of your own, set those instead."
        )


def _flags(settings: Mapping[str, object]) -> str:
    return " ".join(f"--set {shlex.quote(f'{key}={_typed(value)}')}" for key, value in settings.items())


def _typed(value: object) -> str:
    """As --set takes it, and with nothing in it that a terminal would act on."""
    return "null" if value is None else "".join(c if c.isprintable() else "?" for c in str(value))
