"""The gold of a row without options. Each function raises CellError where it would have to guess."""

import re

from toolkit.data.cells import CellError, Row, as_text, is_empty, text
from toolkit.data.literals import as_list
from toolkit.data.options import has_options, unletter
from toolkit.data.questions import Spans
from toolkit.data.times import pairs

_NO_VALUE = re.compile(r"nan|-?inf(inity)?|null|#?n/a|#(div/0|value|ref|num|null)!|#name\?", re.IGNORECASE)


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
    return isinstance(given := row.get("answer"), str) and bool(unletter(given.strip())[0])


def spans(row: Row, shown_s: float | None, hidden_s: float | None) -> Spans:
    """The gold moments of a grounding question, whose video is shown from `shown_s` to `hidden_s`."""
    if has_options(row) or not is_empty(row.get("answer")):
        raise CellError("has `spans` as well as options or an answer. Keep one kind, or rename the column.")
    found = pairs(row, "spans")
    for start, end in found:
        span = f"the span [{start:g}, {end:g}]"
        if end <= start:
            raise CellError(f"{span} does not end after it starts. Write [start, end], not a length.")
        if hidden_s is not None and start >= hidden_s:
            raise CellError(f"{span} is hidden by end, {hidden_s:g}. Raise `end` or leave it empty.")
        if shown_s is not None and end <= shown_s:
            raise CellError(
                f"{span} is hidden by start, {shown_s:g}. Count spans from the beginning of the whole video."
            )
    return found
