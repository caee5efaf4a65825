"""Lists and objects in a cell, also as the text that JSON, Python or numpy prints for them."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

__all__ = ["JSON", "Number", "Pairs", "Untyped", "Unusable", "as_list", "as_mapping"]


class Number(str):
    """A number as it was typed, so that an option 1.50 is not shown as 1.5."""


class Untyped(str):
    """Digits in a CSV file, which does not tell a number from text."""


class Pairs(tuple[tuple[str, object], ...]):
    """A JSON object. A dict would drop a repeated key."""


@dataclass(frozen=True)
class Unusable:
    """A cell that is an error if its column is read."""

    reason: str  # what follows the column's name in the message


JSON = json.JSONDecoder(
    object_pairs_hook=Pairs,
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda name: None if name == "NaN" else name,  # NaN is how pandas writes an empty cell
)

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|None|True|False)
    |(?P<clock>\d++:\d\d:\d\d,\d{3}(?![:\d])|\d++(?::\d\d){1,2}(?:\.\d+)?)
    |(?P<number>-?(?:0|[1-9]\d*+)(?:\.\d*+)?(?:e[-+]?\d+)?(?!\d))
    |(?P<numpy>(?:array|list|np\.\w+)(?=\()|,\s*+dtype=[^)]*+)
    |(?P<opening>[\[({])|(?P<closing>[\])}])|\d+|\w+|\S""",
    re.VERBOSE,
)


def as_list(value: object) -> list[object] | None:
    parsed = _parsed(value, "[")
    return parsed if isinstance(parsed, list) else None


def as_mapping(value: object) -> Mapping[str, object] | None:
    """None also if a key is given twice."""
    parsed = _parsed(value, "{")
    if not isinstance(parsed, Pairs | dict):
        return None
    found = {str(key): item for key, item in dict(parsed).items()}
    return found if len(found) == len(parsed) else None


def _parsed(value: object, bracket: str) -> object:
    if isinstance(value, str) and value.lstrip().startswith(bracket):
        for parse in (JSON.decode, lambda text: ast.literal_eval(_as_python(text))):
            try:
                return parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def _as_python(text: str) -> str:
    """With the commas that numpy leaves out. Python would join ['a' 'b'] into one item."""
    tokens = [(match.lastgroup, match[0]) for match in _TOKEN.finditer(text) if match.lastgroup != "numpy"]
    # Beside commas, a space between two numbers may mark thousands.
    items = {"text", "clock"} if (None, ",") in tokens else {"text", "clock", "number"}
    parts, follows_item = [], False
    for kind, token in tokens:
        if follows_item and (kind in items or kind == "opening"):
            parts.append(",")
        parts.append(repr(token) if kind == "clock" else token)
        follows_item = kind in items or kind == "closing"
    return "".join(part if part[0] in "'\"" else f" {part}" for part in parts).strip()
