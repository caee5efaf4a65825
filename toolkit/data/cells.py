"""Cells as text, numbers and splits. Each function raises CellError where it would have to guess."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import time, timedelta
from decimal import Decimal
from typing import TypeVar

from toolkit.data.headers import column_name
from toolkit.data.literals import Unusable, as_list
from toolkit.data.questions import Split
from toolkit.data.tokens import fold

T = TypeVar("T")
Row = Mapping[str, object]

_WHOLE = re.compile(r"([0-9]{1,18})(?:\.0+)?")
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
    if isinstance(value, str):
        return value.strip()
    if is_blank(value):
        return ""
    if isinstance(value, Unusable):
        raise CellError(f"{what} {value.reason}")
    if not isinstance(value, int | float | Decimal | time | timedelta):
        raise CellError(f"{what} is neither text nor a number. Give one plain value.")
    return str(value).strip()


def whole_number(value: object) -> int | None:
    """From 0 up, also as the 2.0 that pandas writes in a column with gaps."""
    match = None if value is None else _WHOLE.fullmatch(str(value).strip())
    return int(match[1]) if match else None


def text(row: Row, column: str) -> str:
    return as_text(row.get(column), column)


def required(row: Row, column: str) -> str:
    if value := text(row, column):
        return value
    raise CellError(f"no {column}. Give one in the column {column!r}.")


def split(row: Row) -> Split | None:
    given = text(row, "split")
    side = _SPLITS.get(column_name(fold(given)).replace("_", ""))
    if given and side is None:
        raise CellError(f"unknown split {given!r}. Write validation or held-out.")
    return side
