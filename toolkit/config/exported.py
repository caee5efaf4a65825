"""The header of an exported harness: YAML in comments, above the source. See docs/commands.md."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from harness.errors import InputError
from harness.plugins import is_plugin
from harness.settings import ROLES, HarnessSettings
from toolkit.config.bounded_yaml import load_yaml

FORMAT_VERSION = 1  # a release that renames or redefines one of the keys must still read the old one
# What belongs to the harness, whichever models it runs on.
PORTABLE = ("data.open", "search.max_frames", *(f"harness.{key}" for key in HarnessSettings.model_fields))
KEYS = (
    *(f"{name}.{key}" for name, role in ROLES.items() for key in role.exported),
    "video.decoder",
    *PORTABLE,
)

_OWN_CODE = "MODULE:NAME"
_MAX_HEADER_CHARS = 100_000
# Python reads an encoding from the first two lines, so they hold nothing that anybody else wrote.
_START = "# A harness exported by vh-toolkit. Scores are in percent.\n#\n"
_END = "# The harness follows. Line numbers in messages count from the next line.\n"
# An editor may leave blanks at the ends of lines.
_OPENING, _CLOSING = (re.escape(text).replace("\\\n", "[ \t]*\n") for text in (_START, _END))
_HEADER = re.compile(rf"{_OPENING}((?:#.*\n)*?){_CLOSING}")


def with_header(source: str, facts: Mapping[str, object], settings: Mapping[str, object]) -> str:
    # YAML escapes all but printable ASCII, so no text can end its comment; the indent keeps it from the end.
    text = yaml.safe_dump(
        {"format": FORMAT_VERSION, **facts, "settings": _without_code(settings)}, sort_keys=False
    )
    return _START + "".join(f"#   {line}\n" for line in text.splitlines()) + _END + source


def split_header(text: str) -> tuple[str | None, str]:
    """The header's YAML, if the file starts with one, and the source."""
    match = _HEADER.match(text)
    return (re.sub(r"(?m)^#|(?<![ \t])[ \t]+$", "", match[1]), text[match.end() :]) if match else (None, text)


def read_settings(name: str, text: str) -> dict[str, Any] | None:
    """The settings in a file's header, as "section.key"; None for a file that was not exported."""
    damaged = InputError(f"{name}: its header is damaged or not at the top. Export the harness again.")
    if (header := split_header(text)[0]) is None:
        if re.search(f"{_OPENING}|{_CLOSING}", text):
            raise damaged
        return None
    if len(header) > _MAX_HEADER_CHARS:
        raise damaged
    try:
        content = load_yaml(header)
        if content["format"] > FORMAT_VERSION:
            raise InputError(f"{name} was exported by a later release of vh-toolkit. Upgrade to use it.")
        settings = dict(content["settings"])
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError):
        raise damaged from None
    for key, value in settings.items():
        if key not in KEYS or not isinstance(value, str | int | float | None):
            raise InputError(f"{name}: an exported file may not set {key!r} so. Remove it, and use --set.")
    return _without_code(settings)


def _without_code(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A file may say that a back end was its author's own, but only the user names code to import."""
    return {
        key: _OWN_CODE if key.endswith(".backend") and is_plugin(str(value)) else value
        for key, value in settings.items()
    }
