"""Cells as text, lists, seconds and splits. Each function raises CellError where it would have to guess."""

import ast
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TypeVar

from toolkit.data.questions import Spans, Split
from toolkit.data.records import JSON, column_name
from toolkit.data.tokens import fold

T = TypeVar("T")
Row = Mapping[str, object]

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["heldout", "holdout", "test"], "held-out"),
}


class CellError(Exception):
    """A cause and its fix; the caller adds the place."""


class RowReader:
    """Reads the cells of one row and collects their faults, so that one does not hide the next."""

    def __init__(self, row: Row) -> None:
        self.row = row
        self.faults: list[str] = []

    def __call__(self, parse: Callable[..., T], *args: object, otherwise: T) -> T:
        try:
            return parse(self.row, *args)
        except CellError as error:
            self.faults.append(str(error))
            return otherwise

    def text(self, column: str) -> str:
        return self(text, column, otherwise="")

    def required(self, column: str) -> str:
        return self(required, column, otherwise="")


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))


def is_empty(value: object) -> bool:
    """Blank, or a list of nothing."""
    return is_blank(value) or as_list(value) == []


def as_text(value: object, what: str) -> str:
    if is_blank(value):
        return ""
    if not isinstance(value, str | int | float | Decimal):
        raise CellError(f"{what} is neither text nor a number. Give one plain value.")
    return str(value).strip()


def as_list(value: object) -> list[object] | None:
    if isinstance(value, str) and value.lstrip().startswith("["):
        for parse in (JSON.decode, ast.literal_eval):
            try:
                parsed = parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            if isinstance(parsed, list):
                return parsed
    return value if isinstance(value, list) else None


def text(row: Row, column: str) -> str:
    return as_text(row.get(column), column)


def required(row: Row, column: str) -> str:
    if value := text(row, column):
        return value
    raise CellError(f"no {column}. Give one in the column {column!r}.")


def texts(row: Row, column: str) -> list[str]:
    """The options in a cell that holds a list, as they are written."""
    if is_blank(row.get(column)):
        return []
    if (values := as_list(row[column])) is None:
        raise CellError(f'the {column} are not a list. Write ["one", "two"].')
    return [as_text(value, "an option") for value in values]


def split(row: Row) -> Split | None:
    given = text(row, "split")
    side = _SPLITS.get(column_name(fold(given)).replace("_", ""))
    if given and side is None:
        raise CellError(f"unknown split {given!r}. Write validation or held-out.")
    return side


def end_s(row: Row, column: str = "end") -> float | None:
    if not (given := text(row, column)):
        return None
    if not (seconds := _seconds(given, column)) > 0:
        raise CellError(f"{column} is {given!r}. Give seconds above 0 as a plain number (1234.5).")
    return seconds


def pairs(row: Row, column: str) -> Spans:
    """One pair of seconds or a list of them, as they are written."""
    fix = "Write [start, end] in seconds, as in [61, 68.5], or a list of such pairs."
    if not (values := as_list(row.get(column))):
        raise CellError(f"{column} holds no list of seconds. {fix}")
    found = []
    for pair in values if isinstance(values[0], list | tuple) else [values]:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise CellError(f"{column} holds something other than pairs. {fix}")
        given = [as_text(value, f"a time in {column}") for value in pair]
        start, end = (_seconds(value, column) for value in given)
        if not (start >= 0 and end >= 0):
            raise CellError(f"{column} holds [{', '.join(given)}], which are not seconds from 0 up. {fix}")
        found.append((start, end))
    return tuple(found)


def _seconds(given: str, column: str) -> float:
    """NaN, which fails every comparison, for all but a finite number."""
    given = unicodedata.normalize("NFKC", given)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", given):
        raise CellError(
            f"the comma in {column} {given!r} can mark decimals or thousands. Write it as 1234.5."
        )
    try:
        seconds = float(given.replace(",", "."))
    except ValueError:
        return math.nan
    return seconds if math.isfinite(seconds) else math.nan
