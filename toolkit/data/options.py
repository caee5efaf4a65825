"""A row's options. Each function raises CellError where it would have to guess."""

import re
from collections.abc import Sequence
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from toolkit.data.cells import CellError, Row, as_text, is_blank, is_empty, text
from toolkit.data.literals import as_list, as_mapping

__all__ = ["complete", "has_options", "listed", "read_options", "unletter", "with_options_of_question"]

# The lookahead keeps "A.D. 79" and "B.C. 44" whole.
_LETTERED = re.compile(r"\(?([A-Za-z])(?:[):]|\.(?![A-Za-z]\.)|$)\s*(.*)", re.DOTALL)
_LABELLED = re.compile(r"(?:Option|Caption|Sentence) ([A-Z1-9])(?:: *(.*))?")  # as TempCompass writes them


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
    if not all(is_empty(row.get(name)) for name in _letter_columns(row)):
        return True
    options = row.get("options")
    return not (all(map(is_blank, options)) if isinstance(options, list) else is_empty(options))


def read_options(row: Row) -> tuple[str, ...]:
    """The options without their letters, from `options` or from the columns A, B, ..."""
    columns, in_one_cell = [text(row, name) for name in _letter_columns(row)], listed(row, "options")
    if any(columns) and in_one_cell:
        raise CellError("has both `options` and the columns A, B, ... Keep one of the two.")
    found = complete(in_one_cell or columns)
    return _without_letters(found) or found


def listed(row: Row, column: str) -> list[str]:
    """The options in one cell, as they are written: a list, or an object with a key for each."""
    if is_blank(cell := row.get(column)):
        return []
    if (values := as_list(cell)) is None:
        values = _in_key_order(as_mapping(cell) or {})
    if values is None:
        raise CellError(f'the {column} are not a list. Write ["one", "two"] or {{"A": "one", "B": "two"}}.')
    return [as_text(value, "an option") for value in values]


def with_options_of_question(row: Row) -> Row:
    """The row with the lines "A. one", "B. two" that end its question as its options, or else as it is."""
    question, answer = row.get("question"), row.get("answer")
    if not isinstance(question, str) or "\n" not in question:
        return row
    # An open answer to such a question is text of its own, not a letter.
    if not is_blank(answer) and not (isinstance(answer, str) and unletter(answer := _lettered(answer))[0]):
        return row
    lines = question.strip().split("\n")
    ending = [_lettered(line) for line in lines[1:][-len(LETTERS) :]]
    for start in range(len(ending) - 1):
        if _without_letters(options := ending[start:]):
            return {
                **row,
                "question": "\n".join(lines[: -len(options)]),
                "options": options,
                "answer": answer,
            }
    return row


def unletter(option: str) -> tuple[str, str]:
    """Its letter, if it has one, and the rest."""
    match = _LETTERED.fullmatch(option)
    return (match[1].upper(), match[2]) if match else ("", option)


def _lettered(line: str) -> str:
    if not (match := _LABELLED.fullmatch(line := line.strip())):
        return line
    return f"{LETTERS[int(match[1]) - 1] if match[1].isdigit() else match[1]}. {match[2] or ''}"


def _without_letters(options: Sequence[str]) -> tuple[str, ...]:
    """Empty unless each has its own: initials look like letters too ("A. Wade", "D. Carter")."""
    if unletter(options[0])[0] != "A":
        return ()
    letters, bodies = zip(*map(unletter, options), strict=True)
    return bodies if all(bodies) and letters == tuple(LETTERS[: len(options)]) else ()


def _in_key_order(named: Row) -> list[object] | None:
    """The values under the keys A, B, ..., or 0, 1, ..., or 1, 2, ..., or under `label` and `text`."""
    labels, texts = named.get("label"), named.get("text")
    if isinstance(labels, list) and isinstance(texts, list) and len(labels) == len(texts):
        named = dict(zip(map(str, labels), texts, strict=True))
    by_key = {key.strip("(). ").upper(): value for key, value in named.items()}
    n = len(named)
    for keys in (list(LETTERS[:n]), list(map(str, range(n))), list(map(str, range(1, n + 1)))):
        if by_key and by_key.keys() == set(keys):
            return [by_key[key] for key in keys]
    return None


def _letter_columns(row: Row) -> str:
    # One column past the run A, B, ... is looked at, so that A, B, D is a gap while a lone "x" is no option.
    n_columns = len(list(takewhile(row.__contains__, LETTERS.lower())))
    return LETTERS.lower()[: n_columns + 2]
