"""From a preset or a file, and overrides, to checked settings."""

import difflib
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from harness.credentials import without_secrets
from harness.errors import InputError
from harness.plugins import anchored
from harness.settings import ROLES, as_list
from harness.usage import FAMILIES
from toolkit.config.names import is_file_name
from toolkit.config.settings import Config
from toolkit.config.values import is_in_table, parse_value, parse_yaml
from toolkit.data.settings import DEMO

ConfigSource = str | Path | Sequence[str | Path] | Config  # presets and files, later over earlier
Overrides = Mapping[str, object] | Sequence[str]  # {"search.seed": 1} or ["search.seed=1"]
_Entries = dict[str, tuple[object, str]]  # "section.key" → its value, and the place that set it

PRESETS = Path(__file__).parents[2] / "configs"
PLUGIN_KEYS = (  # those that may name the user's own code
    "data.scorer",
    "data.format",
    *(f"{section}.backend" for section in (*ROLES, "proposer")),
)
_LIST_KEYS = ("search.seeds", "proposer.readable")
_IS_PATH: dict[str, Callable[[str], bool]] = {
    **dict.fromkeys(["data.videos", "cache.dir", "proposer.templates", "proposer.readable[]"], bool),
    **{f"{role}.model": lambda text: text.startswith(".") for role in ROLES},
    "data.path": lambda text: text != DEMO,
    "search.seeds[]": is_file_name,
}
_MAX_BYTES = 2**20

logger = logging.getLogger(__name__)


def load_config(source: ConfigSource, overrides: Overrides = ()) -> Config:
    """Raises InputError, which lists every problem."""
    if isinstance(source, Config):
        entries = _entries(source.model_dump(mode="json", exclude_unset=True), "the config", Path())
    else:
        entries = _read_all(
            ["default", *([source] if isinstance(source, str | Path) else source)], Path(), []
        )
    if not isinstance(overrides, Mapping):
        overrides = dict(map(_parse_override, overrides))
    entries = _layered([entries, _entries(overrides, "--set", Path())])

    tree: dict[str, Any] = {}
    for name, (value, _) in entries.items():
        section, _, key = name.partition(".")
        tree = _with(tree, name.split(".") if is_in_table(name) else [section, key], value)
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise InputError(*(without_secrets(_explain(one, entries)) for one in error.errors())) from None
    if not config.cache.dir.is_absolute():
        raise InputError("cache.dir: this user has no home folder to hold it. Set HOME, or cache.dir.")
    space = set(config.search.families)
    for family, role in config.families_without_model.items():
        if family in space and space != set(FAMILIES):
            raise InputError(
                f"search.families: {family} needs a {role}. Set {role}.backend, or leave it out."
            )
    return _keys_apart(config)


def fallback_config() -> str:
    """For a command that is given none. Beside a config.yaml, that may have been forgotten."""
    if Path("config.yaml").is_file():
        logger.warning("This uses the quickstart preset. To use config.yaml, add --config config.yaml.")
    return "quickstart"


def given_keys(config: Config) -> set[str]:
    """Those that were set, as "section.key", and not left to their defaults."""
    return {f"{section}.{key}" for section, settings in config for key in settings.model_fields_set}


def _keys_apart(config: Config) -> Config:
    """An LLM proposer's key must not go to the executor's server, which may be a tunnel to anybody's."""
    executor, proposer = config.executor, config.proposer
    shares_the_key = proposer.backend == "llm" and proposer.api_key_env in (None, "OPENAI_API_KEY")
    if shares_the_key and executor.api_key_env is None and executor.replicas != [proposer.base_url]:
        own = executor.model_copy(update={"api_key_env": "EXECUTOR_API_KEY"})
        return config.model_copy(update={"executor": own})
    return config


def _read(name: str, folder: Path, chain: list[Path]) -> _Entries:
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    path = (presets.get(name) or folder / os.path.expanduser(name)).resolve()
    place = f"{chain[-1]}: extends" if chain else "--config"
    if path in chain:
        raise InputError(f"{place}: {name} leads back to this file. Extend a preset or another file.")
    if not path.is_file():
        raise InputError(f"{place}: {name!r} is neither a file nor a preset ({', '.join(presets)}).")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{place}: {name} is over 1 MB. Give a YAML file of settings.")
    try:
        tree = parse_yaml(path.read_text(encoding="utf-8-sig"), name) or {}
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{name}: it cannot be read ({error}). Save it as UTF-8 text.") from None
    if not isinstance(tree, dict):
        raise InputError(f"{name}: it holds no settings. Write sections such as `search: {{seed: 1}}`.")
    bases = tree.pop("extends", None) or []
    inherited = _read_all(bases if isinstance(bases, list) else [bases], path.parent, [*chain, path])
    return _layered([inherited, _entries(tree, name, path.parent)])


def _read_all(names: Sequence[object], folder: Path, chain: list[Path]) -> _Entries:
    return _layered([_read(str(name), folder, chain) for name in names])


def _layered(layers: Sequence[_Entries]) -> _Entries:
    """Later ones override earlier ones, and stand after them."""
    entries: _Entries = {}
    for layer in layers:
        entries = {name: entry for name, entry in entries.items() if name not in layer} | layer
    return entries


def _with(tree: object, path: Sequence[str], value: object) -> dict[str, Any]:
    known = dict(tree) if isinstance(tree, Mapping) else {}
    return known | {path[0]: _with(known.get(path[0]), path[1:], value) if path[1:] else value}


def _entries(tree: Mapping[Any, object], place: str, folder: Path) -> _Entries:
    """Flatten sections, and make paths absolute from the folder that they were written in."""
    flat: dict[str, object] = {}
    for section, content in tree.items():
        if section not in Config.model_fields:
            flat[str(section)] = content
        elif isinstance(content, Mapping):
            flat |= {f"{section}.{key}": value for key, value in content.items()}
        elif content is not None:
            raise InputError(f"{place}: {section} is a section. Set one of its keys, as in {section}.KEY.")
    return {name: (_anchored(name, value, folder), place) for name, value in flat.items()}


def _anchored(key: str, value: object, folder: Path) -> object:
    if key in _LIST_KEYS and value is not None:
        value = as_list(value)
    if isinstance(value, list | tuple):
        return [_anchored(f"{key}[]", item, folder) for item in value]
    if key in PLUGIN_KEYS and isinstance(value, str):
        return anchored(value, folder)
    if isinstance(value, str | Path) and key in _IS_PATH:
        text = str(value)
        return str((folder / os.path.expanduser(text)).absolute()) if _IS_PATH[key](text) else text
    return value


def _parse_override(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {without_secrets(text)}: write it as key=value, such as search.seed=1.")
    return key.strip(), parse_value(key.strip(), value.strip())


def _explain(problem: ErrorDetails, entries: _Entries) -> str:
    prefix, whole = (".".join(map(str, path)) for path in (problem["loc"][:2], problem["loc"]))
    name = next(
        (name for name in (whole, *entries) if name in entries and f"{name}.".startswith(f"{prefix}.")),
        prefix,
    )
    place = entries[name][1] if name in entries else "the config"
    # A whole section, or part of a list or a table.
    if is_in_table(whole) or (len(problem["loc"]) != 2 and problem["type"] != "extra_forbidden"):
        name = whole
    if problem["type"] == "missing":
        return f"{place}: {name} is missing. Set it too."
    if problem["type"] == "value_error":  # the value may be a secret
        return f"{place}: {name}: {problem['msg'].removeprefix('Value error, ')}."
    if problem["type"] != "extra_forbidden":
        return f"{place}: {name} is {problem['input']!r}. {problem['msg'].replace('Input', 'It', 1)}."
    known = [f"{section}.{key}" for section, settings in Config() for key, _ in settings]
    known += Config.model_fields
    same_key = [key for key in known if key.split(".")[-1] == name.lower().split(".")[-1]]
    close = difflib.get_close_matches(name.lower(), same_key or known, n=1, cutoff=0 if same_key else 0.6)
    fix = f"Did you mean {close[0]}?" if close else "Remove it; docs/config.md lists the keys."
    return f"{place}: {name} is not a setting. {fix}"
