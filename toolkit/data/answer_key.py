"""Which option a row's answer names. What a number means is told by the whole table."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from string import ascii_uppercase as LETTERS

from toolkit.data.cells import CellError, Row, is_blank, required, text, whole_number
from toolkit.data.literals import Untyped
from toolkit.data.options import unletter
from toolkit.data.settings import AnswerNumbers
from toolkit.data.tokens import fold

__all__ = ["AmbiguousNumberError", "AnswerKey"]

Options = tuple[str, ...]

_FIRST: dict[AnswerNumbers, int] = {"from_0": 0, "from_1": 1}
_VERDICTS = {"yes": True, "true": True, "no": False, "false": False}
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_SET_IT = (
    "Set data.answer_numbers to from_0 (0 is the first option), from_1 (1 is the first) "
    "or text (the number is the option itself), or give letters."
)


class AmbiguousNumberError(CellError):
    """One setting mends every row that has it."""


class AnswerKey:
    """The readings of a number that a table leaves open. A row is refused where they differ."""

    def __init__(self, rows: Sequence[tuple[Row, Options]], setting: AnswerNumbers | None) -> None:
        self._setting = setting
        self._of_answer = [setting] if setting else _readings_of_answer(rows)
        self._of_position = [setting] if setting and setting in _FIRST else _readings_of_position(rows)

    def letter(self, row: Row, options: Options) -> str:
        """Of the option that the row names as "B", "two", "B. two" or a number. Raises CellError."""
        if (position := whole_number(row.get("position"))) is not None:
            return self._by_position(position, text(row, "answer"), options)
        given = required(row, "answer")
        if (number := whole_number(given)) is not None and self._of_answer != ["text"]:
            return self._by_number(number, self._of_answer, options)
        named = _named(given, options)
        if not named and number is not None and self._setting:
            named = _read(number, "text", options)
        if len(named) == 1:
            return named.pop()
        if named:
            first, *others = sorted(named)
            raise CellError(
                f"the answer {given!r} is ambiguous: it can mean option {first} or {' or '.join(others)}. "
                f"Write both letter and text, as in {f'{first}. {options[LETTERS.index(first)]}'!r}."
            )
        if number is not None and not self._setting:
            raise AmbiguousNumberError(
                f"the answer {given!r} is no option's text, and could count from 0 or from 1. {_SET_IT}"
            )
        raise CellError(
            f"the answer {given!r} names no option. "
            f"Give a letter from A to {LETTERS[len(options) - 1]} or the option's text."
        )

    def _by_position(self, position: int, given: str, options: Options) -> str:
        if not (named := _named(given, options)):
            return self._by_number(position, self._of_position, options)
        agreed = {one for reading in self._of_position for one in _read(position, reading, options) & named}
        if len(agreed) == 1:
            return agreed.pop()
        raise CellError(
            f"the answer {given!r} and the index {position} do not name one and the same option. "
            "Correct one of them, or remove one of the two columns."
        )

    def _by_number(self, number: int, readings: Sequence[AnswerNumbers], options: Options) -> str:
        found = {reading: _read(number, reading, options) for reading in readings}
        letters = set().union(*found.values())
        if len(letters) == 1 and all(found.values()):
            return letters.pop()
        if not letters:
            how = f", with data.answer_numbers at {self._setting}" if self._setting else ""
            raise CellError(f"the answer {number} names none of the {len(options)} options{how}. Correct it.")
        also = ", or be an option's text" if "text" in readings else ""
        raise AmbiguousNumberError(
            f"the answer {number} is ambiguous: this table's numbers could count from 0 or from 1{also}. "
            + _SET_IT
        )


def _readings_of_answer(rows: Sequence[tuple[Row, Options]]) -> list[AnswerNumbers]:
    numbers, has_letters = [], False
    types: set[type] = set()  # of the cells that hold a number
    for row, options in rows:
        given = "" if is_blank(cell := row.get("answer")) else str(cell).strip()
        if (number := whole_number(given)) is not None:
            numbers.append((number, options))
            types.add(type(cell))
            if number > len(options) and _named(given, options):  # too large for a position
                return ["text"]
        elif given and not unletter(given)[1]:
            has_letters = True
        elif _named(given, options):  # the column gives options by their words
            return ["text"]
    is_written_as_text = types <= ({str, Untyped} if has_letters else {str})
    if is_written_as_text and all(_named(str(number), options) for number, options in numbers):
        return ["text"]
    # Most, not all: one slip must not turn a table of counts into one of positions.
    n_alike = sum(_is_like_an_option(number, options) for number, options in numbers)
    return [*_counts(numbers), "text"] if 2 * n_alike > len(numbers) else _counts(numbers)


def _is_like_an_option(number: int, options: Options) -> bool:
    return bool(_read(number, "text", options)) or any(one.startswith(f"{number} ") for one in options)


def _readings_of_position(rows: Sequence[tuple[Row, Options]]) -> list[AnswerNumbers]:
    numbers = []
    agreements: Counter[AnswerNumbers] = Counter()
    for row, options in rows:
        if (number := whole_number(row.get("position"))) is not None:
            numbers.append((number, options))
            named = set() if is_blank(row.get("answer")) else _named(str(row["answer"]).strip(), options)
            agreements.update(one for one in _FIRST if named and _read(number, one, options) == named)
    return [reading for reading, _ in agreements.most_common(1)] or _counts(numbers)


def _counts(numbers: Sequence[tuple[int, Options]]) -> list[AnswerNumbers]:
    """A 0 proves a count from 0, and the number of options one from 1, unless both occur."""
    has_zero = any(number == 0 for number, _ in numbers)
    has_last = any(number == len(options) for number, options in numbers)
    return list(_FIRST) if has_zero == has_last else ["from_0" if has_zero else "from_1"]


def _read(number: int, reading: AnswerNumbers, options: Options) -> set[str]:
    if reading != "text":
        index = number - _FIRST[reading]
        return {LETTERS[index]} if 0 <= index < len(options) else set()
    # Beside Yes and No, a 1 is as likely to mean yes as to be a position.
    return _named(str(number), options) or _named({0: "no", 1: "yes"}.get(number, ""), options)


def _named(given: str, options: Options) -> set[str]:
    """The letters of the options that the text may mean, by the closest likeness that any has."""
    by_letter = dict(zip(LETTERS, options, strict=False))
    named = {letter for letter, option in by_letter.items() if option == given}
    folded = fold(given)
    named = named or {letter for letter, option in by_letter.items() if fold(option) == folded}
    letter, body = unletter(given)
    if letter in by_letter and (not body or fold(body) == fold(by_letter[letter])):
        named.add(letter)
    if named or (value := _value(given)) is None:
        return named
    return {letter for letter, option in by_letter.items() if _value(option) == value}


def _value(text: str) -> tuple[str, object] | None:
    """What 2 shares with 2.0, and true with Yes."""
    if _DECIMAL.fullmatch(text):
        return "number", Decimal(text)
    return None if (verdict := _verdict(text)) is None else ("verdict", verdict)


def _verdict(text: str) -> bool | None:
    return _VERDICTS.get(text.casefold().rstrip("."))
