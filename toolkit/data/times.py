"""Cells as seconds. Each function raises CellError where it would have to guess."""

import math
import re
import unicodedata
from decimal import Decimal

from toolkit.data.cells import CellError, Row, as_text, text
from toolkit.data.literals import Pairs, as_list, as_mapping
from toolkit.data.questions import Spans

__all__ = ["end_s", "pairs", "start_s"]

_FORMS = "as a number (90.5) or a clock time (1:30.5)"
_CLOCK = re.compile(r"(?:0 days )?(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:([ '’]|,(?=.*\.)|\.(?=.*,))\d{3}(?:\1\d{3})*)(?:[.,]\d+)?")
_RANGE = re.compile(r"(\d[\d:.,]*) ?(?:-->|[-–]) ?(\d[\d:.,]*)")


def start_s(row: Row, hidden_s: float | None) -> float | None:
    """None if the clip starts with its video. The video is hidden from `hidden_s`."""
    if not (given := text(row, "start")):
        return None
    if not (seconds := _seconds(given, "start")) >= 0:
        raise CellError(f"start is {given!r}. Give seconds from 0 up, {_FORMS}.")
    if hidden_s is not None and seconds >= hidden_s:
        raise CellError(
            f"start, {seconds:g} s, is not before end, {hidden_s:g} s. Count both from the video's beginning."
        )
    return seconds or None


def end_s(row: Row, column: str = "end") -> float | None:
    if not (given := text(row, column)):
        return None
    if not (seconds := _seconds(given, column)) > 0:
        raise CellError(f"{column} is {given!r}. Give seconds above 0, {_FORMS}.")
    return seconds


def pairs(row: Row, column: str) -> Spans:
    """One pair of seconds or a list of them, as they are written."""
    fix = "Write [start, end] in seconds, as in [61, 68.5], or a list of such pairs."
    if not (values := _items(row.get(column))):
        raise CellError(f"{column} holds no list of seconds. {fix}")
    found = []
    for pair in [values] if _items(values[0]) is None else map(_items, values):
        if pair is None or len(pair) != 2:
            raise CellError(f"{column} holds something other than pairs. {fix}")
        given = [as_text(value, f"a time in {column}") for value in pair]
        start, end = (_seconds(value, column) for value in given)
        if not (start >= 0 and end >= 0):
            raise CellError(f"{column} holds [{', '.join(given)}], which are not seconds from 0 up. {fix}")
        found.append((start, end))
    return tuple(found)


def _items(value: object) -> list[object] | None:
    """Of a list, a tuple, a range such as 1:30-1:45, or an object with `start` and `end`."""
    if (named := as_mapping(value)) is not None:
        start, end = named.get("start"), named.get("end")
        if isinstance(start, list) and isinstance(end, list) and len(start) == len(end):
            return [[*pair] for pair in zip(start, end, strict=True)]  # Hugging Face's form of a list of them
        return [start, end]
    if isinstance(value, str) and (match := _RANGE.fullmatch(value.strip())):
        return [*match.groups()]
    return [*value] if isinstance(value, tuple) and not isinstance(value, Pairs) else as_list(value)


def _seconds(given: str, column: str) -> float:
    """NaN, which fails every comparison, for all but a finite number."""
    given = re.sub(r"(?<=\d) ?(s|secs?|seconds?)$", "", unicodedata.normalize("NFKC", given))
    if clock := _CLOCK.fullmatch(given):
        hours, minutes, rest = (Decimal(part.replace(",", ".")) for part in clock.groups("0"))
        if hours >= 24 and not rest:
            raise CellError(
                f"{column} {given!r} is over a day, and is what a spreadsheet makes of {given[:-3]}. "
                "Give it in seconds."
            )
        return float(3600 * hours + 60 * minutes + rest)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", given):
        raise CellError(
            f"the comma in {column} {given!r} can mark decimals or thousands. Write it as 1234.5."
        )
    if grouped := _THOUSANDS.fullmatch(given):
        given = given.replace(grouped[1], "")
    try:
        seconds = float(given.replace(",", "."))
    except ValueError:
        return math.nan
    return seconds if math.isfinite(seconds) else math.nan
