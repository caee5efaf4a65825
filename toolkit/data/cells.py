"""What the cells of a row mean. Each function raises CellError where it would have to guess."""

import ast
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import takewhile
from string import ascii_uppercase as LETTERS
from typing import TypeVar

from toolkit.data.questions import Spans, Split
from toolkit.data.records import JSON, column_name

T = TypeVar("T")
Row = Mapping[str, object]

# The lookahead keeps "A.D. 79" and "B.C. 44" whole.
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[):]|\.(?![A-Za-z]\.)|$)\s*(.*)", re.DOTALL)
_NO_VALUE = re.compile(r"nan|-?inf(inity)?|null|#?n/a|#(div/0|value|ref|num|null)!|#name\?", re.IGNORECASE)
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
    return is_blank(value) or _list(value) == []


def fold(value: str) -> str:
    """Text without the differences that a reader overlooks: case, spacing, the form of a character."""
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())


def text(row: Row, column: str) -> str:
    return _text(row.get(column), column)


def required(row: Row, column: str) -> str:
    if value := text(row, column):
        return value
    raise CellError(f"no {column}. Give one in the column {column!r}.")


def texts(row: Row, column: str) -> list[str]:
    """The options in a cell that holds a list, as they are written."""
    if is_blank(row.get(column)):
        return []
    if (values := _list(row[column])) is None:
        raise CellError(f'the {column} are not a list. Write ["one", "two"].')
    return [_text(value, "an option") for value in values]


def complete(found: list[str], padding: tuple[str, ...] = ("",)) -> tuple[str, ...]:
    """The options without the padding at their end, if they are enough and leave no gap."""
    while found and found[-1] in padding:
        found = found[:-1]
    if not 2 <= len(found) <= len(LETTERS):
        raise CellError(f"has {len(found)} option(s). Give 2 to {len(LETTERS)}, with commas between them.")
    if "" in found:
        raise CellError(f"option {LETTERS[found.index('')]} is empty. Fill it in or move the later ones up.")
    return tuple(found)


def has_options(row: Row) -> bool:
    return not all(map(is_empty, [row.get("options"), *map(row.get, _option_names(row))]))


def options(row: Row) -> tuple[str, ...]:
    """The options without their letters, from `options` or from the columns A, B, ..."""
    columns, listed = _option_columns(row), texts(row, "options")
    if any(columns) and listed:
        raise CellError("has both `options` and the columns A, B, ... Keep one of the two.")
    found = complete(listed or columns)
    # Initials look like letters too ("A. Wade", "D. Carter"), so only a complete run is stripped.
    letters, bodies = zip(*map(_unletter, found), strict=True)
    return bodies if all(bodies) and letters == tuple(LETTERS[: len(found)]) else found


def answer(row: Row, choices: tuple[str, ...]) -> str:
    """The letter of the one option that the answer names, as "B", as "two" or as "B. two"."""
    given = required(row, "answer")
    by_letter = dict(zip(LETTERS, choices, strict=False))
    named = {letter for letter, choice in by_letter.items() if choice == given}
    named = named or {letter for letter, choice in by_letter.items() if fold(choice) == fold(given)}
    letter, body = _unletter(given)
    if letter in by_letter and fold(body) in ("", fold(by_letter[letter])):
        named.add(letter)
    if len(named) == 1:
        return named.pop()
    if named:
        first, *others = sorted(named)
        raise CellError(
            f"the answer {given!r} is ambiguous: it can mean option {first} or {' or '.join(others)}. "
            f"Write both letter and text, as in {f'{first}. {by_letter[first]}'!r}."
        )
    is_number = re.fullmatch(r"\d+(\.0)?", given)
    cause = "is a number that could count from 0 or from 1" if is_number else "names no option"
    raise CellError(
        f"the answer {given!r} {cause}. Give a letter from A to {max(by_letter)} or the option's text."
    )


def accepted(row: Row, semicolons: bool) -> tuple[str, ...]:
    """The right answers to an open question: the cell or, taken as they are, the items of the list in it."""
    if (values := _list(row.get("answer"))) is None:
        values = [given := text(row, "answer")]
        if given.startswith("[") and given.endswith("]"):
            raise CellError(f'the answer {given!r} is no list. Write ["one", "two"], with straight quotes.')
        if _NO_VALUE.fullmatch(given):
            raise CellError(f'the answer {given!r} marks a missing value. Give one, or write ["{given}"].')
        if re.fullmatch(r"\(\d[\d., ]*\)|\d[\d., ]*-", given):
            raise CellError(f"the answer {given!r} may be negative or not. Write it as 4 or -4.")
        if semicolons and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", given):
            raise CellError(f"the answer {given!r} can have decimals or thousands. Write 1234 or 1.2340.")
    if found := tuple(dict.fromkeys(filter(None, (_text(value, "an answer") for value in values)))):
        return found
    raise CellError("no answer and no spans. Give `answer`, with or without options, or `spans`.")


def names_an_option(row: Row) -> bool:
    """Whether the answer is written as that of a multiple-choice question: "B", "(b)" or "B. two"."""
    return isinstance(given := row.get("answer"), str) and bool(_unletter(given.strip())[0])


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
    if not (values := _list(row.get(column))):
        raise CellError(f"{column} holds no list of seconds. {fix}")
    found = []
    for pair in values if isinstance(values[0], list | tuple) else [values]:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise CellError(f"{column} holds something other than pairs. {fix}")
        given = [_text(value, f"a time in {column}") for value in pair]
        start, end = (_seconds(value, column) for value in given)
        if not (start >= 0 and end >= 0):
            raise CellError(f"{column} holds [{', '.join(given)}], which are not seconds from 0 up. {fix}")
        found.append((start, end))
    return tuple(found)


def spans(row: Row, hidden_s: float | None) -> Spans:
    """The gold moments of a grounding question, whose video is hidden from `hidden_s`."""
    if has_options(row) or not is_empty(row.get("answer")):
        raise CellError("has `spans` as well as options or an answer. Keep one kind, or rename the column.")
    found = pairs(row, "spans")
    for start, end in found:
        span = f"the span [{start:g}, {end:g}]"
        if end <= start:
            raise CellError(f"{span} does not end after it starts. Write [start, end], not a length.")
        if hidden_s is not None and start >= hidden_s:
            raise CellError(f"{span} is hidden by end, {hidden_s:g}. Raise `end` or leave it empty.")
    return found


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


def _text(value: object, what: str) -> str:
    if is_blank(value):
        return ""
    if not isinstance(value, str | int | float | Decimal):
        raise CellError(f"{what} is neither text nor a number. Give one plain value.")
    return str(value).strip()


def _option_columns(row: Row) -> list[str]:
    return [text(row, name) for name in _option_names(row)]


def _option_names(row: Row) -> str:
    # One column past the run A, B, ... is looked at, so that A, B, D is a gap while a lone "x" is no option.
    n_columns = len(list(takewhile(row.__contains__, LETTERS.lower())))
    return LETTERS.lower()[: n_columns + 2]


def _list(value: object) -> list[object] | None:
    if isinstance(value, str) and value.lstrip().startswith("["):
        for parse in (JSON.decode, ast.literal_eval):
            try:
                parsed = parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            if isinstance(parsed, list):
                return parsed
    return value if isinstance(value, list) else None


def _unletter(option: str) -> tuple[str, str]:
    match = _LETTERED.fullmatch(option)
    return (match[1].upper(), match[2]) if match else ("", option)
