"""Which of a table's columns its headers name, and which headers it would be unsafe to ignore."""

import re
from difflib import get_close_matches
from functools import lru_cache

from toolkit.data.cells import Row, is_blank, is_empty
from toolkit.data.records import Record, column_name

__all__ = ["named_cells", "stray_options"]

_COLUMNS = re.compile(r"video|question|options|answer|spans|id|category|group|split|end|[a-z]")
# Ignoring a misnamed one of these would show hidden frames or mix the sides, with no sign of it.
_GUARDED = {"end": "end", "cutoff": "end", "realtime": "end", "split": "split", "group": "group"}
_OPTION_LIKE = re.compile(
    r"(answer_?)?(options?|opts?|choices?|candidates?|distractors?)(_?\d+|_\w+)?|a\d|answer_?[\da-h]"
)


def named_cells(record: Record, table: str) -> tuple[Row, list[str]]:
    """The cells by their columns, and the problems of the headers."""
    row: dict[str, object] = {}
    problems, lookalikes = [], []
    for header, value in record.cells:
        column, resembles = _column(header)
        if column in row:
            place = record.header_place or record.place
            problems.append(f"{place}: {header.strip()!r} is given twice. Keep one of them.")
        elif column:
            row[column] = value
        elif resembles and not is_blank(value):
            lookalikes.append((header, resembles))
    return row, problems + [
        f"{table}: the column {header!r} looks like {column!r} but would be ignored. "
        f"Rename it to {column!r}, or, if it means something else, add an empty column {column!r}."
        for header, column in lookalikes
        if column not in row
    ]


def stray_options(record: Record, table: str) -> list[str]:
    """For a row without options: a problem if it has them under another name, and so is not open."""
    return [
        f"{table}: the column {header!r} looks like options but would be ignored. Name them "
        "`options` or A, B, ..., or, if the questions have none, rename or remove it."
        for header, value in record.cells
        if _OPTION_LIKE.fullmatch(column_name(header)) and not is_empty(value)
    ][:1]


@lru_cache(maxsize=1024)
def _column(header: str) -> tuple[str, str]:
    """The column that a header names, or else the guarded column that it resembles."""
    name = re.sub(r"^(option|choice)(_|(?!s))(?=[a-z]$)", "", column_name(header))  # but not "options"
    if _COLUMNS.fullmatch(name):
        return name, ""
    words = column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).split("_")
    for word in words:
        for guarded, column in _GUARDED.items():
            is_typo = word[:1] == guarded[0] and get_close_matches(word, [guarded], cutoff=0.8)
            if is_typo or word.startswith(guarded):
                return "", column
    return "", ""
