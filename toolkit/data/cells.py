"""What the cells of a row mean. Each function raises CellError where it would have to guess."""

import ast
import math
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from toolkit.data.questions import Split
from toolkit.data.records import JSON, column_name

__all__ = ["CellError", "Row", "answer", "end_s", "fold", "is_blank", "options", "required", "split", "text"]

Row = Mapping[str, object]

# The lookahead keeps "A.D. 79" and "B.C. 44" whole.
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[):]|\.(?![A-Za-z]\.)|$)\s*(.*)", re.DOTALL)
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["heldout", "holdout", "test"], "held-out"),
}


class CellError(Exception):
    """A cause and its fix; the caller adds the place."""


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))


def fold(value: str) -> str:
    """Text without the differences that a reader overlooks: case, spacing, the form of a character."""
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())


def text(row: Row, column: str) -> str:
    return _text(row.get(column), column)


def required(row: Row, column: str) -> str:
    if value := text(row, column):
        return value
    raise CellError(f"no {column}. Give one in the column {column!r}.")


def options(row: Row) -> tuple[str, ...]:
    """The options without their letters, from `options` or from the columns A, B, ..."""
    if not is_blank(row.get("spans")) and row["spans"] != "[]":
        raise CellError("has spans, but only multiple choice is supported. Remove them or the row.")
    found = _option_columns(row)
    if not is_blank(row.get("options")):
        if any(found):
            raise CellError("has both `options` and the columns A, B, ... Keep one of the two.")
        found = [_text(value, "an option") for value in _list(row["options"])]
    while found and not found[-1]:
        found.pop()
    if not found:
        raise CellError("no options, and only multiple choice is supported. Give `options` or A, B, ...")
    if not 2 <= len(found) <= len(LETTERS):
        raise CellError(f"has {len(found)} option(s). Give 2 to {len(LETTERS)}, with commas between them.")
    if "" in found:
        raise CellError(f"option {LETTERS[found.index('')]} is empty. Fill it in or move the later ones up.")
    # Initials look like letters too ("A. Wade", "D. Carter"), so only a complete run is stripped.
    letters, bodies = zip(*map(_unletter, found), strict=True)
    return bodies if all(bodies) and letters == tuple(LETTERS[: len(found)]) else tuple(found)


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


def split(row: Row) -> Split | None:
    given = text(row, "split")
    side = _SPLITS.get(column_name(fold(given)).replace("_", ""))
    if given and side is None:
        raise CellError(f"unknown split {given!r}. Write validation or held-out.")
    return side


def end_s(row: Row) -> float | None:
    if not (given := unicodedata.normalize("NFKC", text(row, "end"))):
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", given):
        raise CellError(f"the comma in end {given!r} can mark decimals or thousands. Write it as 1234.5.")
    try:
        seconds = float(given.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise CellError(
            f"end is {given!r}. Give seconds above 0 as a plain number (1234.5), or leave it empty."
        )
    return seconds


def _text(value: object, what: str) -> str:
    if is_blank(value):
        return ""
    if not isinstance(value, str | int | float | Decimal):
        raise CellError(f"{what} is neither text nor a number. Give one plain value.")
    return str(value).strip()


def _option_columns(row: Row) -> list[str]:
    # One column past the run A, B, ... is looked at, so that A, B, D is a gap while a lone "x" is no option.
    n_columns = len(list(takewhile(row.__contains__, LETTERS.lower())))
    return [text(row, letter) for letter in LETTERS.lower()[: n_columns + 2]]


def _list(value: object) -> list[object]:
    if isinstance(value, str):
        for parse in (JSON.decode, ast.literal_eval):
            try:
                parsed = parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            if isinstance(parsed, list):
                return parsed
    if not isinstance(value, list):
        raise CellError('the options are not a list. Write ["one", "two"], or use the columns A, B, ...')
    return value


def _unletter(option: str) -> tuple[str, str]:
    match = _LETTERED.fullmatch(option)
    return (match[1].upper(), match[2]) if match else ("", option)
