"""A row's options, answer and spans. Each function raises CellError where it would have to guess."""

import re
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from toolkit.data.cells import CellError, Row, as_list, as_text, is_empty, pairs, required, text, texts
from toolkit.data.questions import Spans
from toolkit.data.tokens import fold

# The lookahead keeps "A.D. 79" and "B.C. 44" whole.
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[):]|\.(?![A-Za-z]\.)|$)\s*(.*)", re.DOTALL)
_NO_VALUE = re.compile(r"nan|-?inf(inity)?|null|#?n/a|#(div/0|value|ref|num|null)!|#name\?", re.IGNORECASE)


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
    columns, listed = [text(row, name) for name in _option_names(row)], texts(row, "options")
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
    if (values := as_list(row.get("answer"))) is None:
        values = [given := text(row, "answer")]
        if given.startswith("[") and given.endswith("]"):
            raise CellError(f'the answer {given!r} is no list. Write ["one", "two"], with straight quotes.')
        if _NO_VALUE.fullmatch(given):
            raise CellError(f'the answer {given!r} marks a missing value. Give one, or write ["{given}"].')
        if re.fullmatch(r"\(\d[\d., ]*\)|\d[\d., ]*-", given):
            raise CellError(f"the answer {given!r} may be negative or not. Write it as 4 or -4.")
        if semicolons and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", given):
            raise CellError(f"the answer {given!r} can have decimals or thousands. Write 1234 or 1.2340.")
    if found := tuple(dict.fromkeys(filter(None, (as_text(value, "an answer") for value in values)))):
        return found
    raise CellError("no answer and no spans. Give `answer`, with or without options, or `spans`.")


def names_an_option(row: Row) -> bool:
    """Whether the answer is written as that of a multiple-choice question: "B", "(b)" or "B. two"."""
    return isinstance(given := row.get("answer"), str) and bool(_unletter(given.strip())[0])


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


def _option_names(row: Row) -> str:
    # One column past the run A, B, ... is looked at, so that A, B, D is a gap while a lone "x" is no option.
    n_columns = len(list(takewhile(row.__contains__, LETTERS.lower())))
    return LETTERS.lower()[: n_columns + 2]


def _unletter(option: str) -> tuple[str, str]:
    match = _LETTERED.fullmatch(option)
    return (match[1].upper(), match[2]) if match else ("", option)
