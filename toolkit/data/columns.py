"""A record's cells under the names of their columns, and the problems of its headers."""

import re

from toolkit.data.cells import Row, is_blank, is_empty, whole_number
from toolkit.data.headers import column_name, layout
from toolkit.data.literals import Untyped, as_list
from toolkit.data.records import Record

__all__ = ["named_cells", "stray_options"]

_OPTION_LIKE = re.compile(
    r"((answer|mc|possible|multiple)_?)?(options?|opts?|choices?|candidates?|distractors?|alternatives?)"
    r"(_?\d+|_\w+)?|a\d|ans(wer)?_?[\da-h]"
)


def named_cells(record: Record, table: str) -> tuple[Row, list[str]]:
    """The cells by their columns, and the problems of the headers."""
    headers, values = zip(*record.cells, strict=True)
    found = layout(headers)
    row = {column: values[index] for column, index in found.columns.items()}
    if found.numbered:
        row["options"] = options = [values[index] for index in found.numbered]
        while "correct_choice" in headers and options[-1:] == ["N/A"]:  # LongVideoBench pads its rows so
            options.pop()
    if not is_blank(row.get("position")) and whole_number(row["position"]) is None:
        row["answer"] = row["position"] if is_blank(row.get("answer")) else row["answer"]
    # Under the columns A, B, ... options go by their letters, so there digits stay text.
    if record.delimiter and "a" not in row and whole_number(row.get("answer")) is not None:
        row["answer"] = Untyped(row["answer"])
    place = record.header_place or record.place
    problems = [
        f"{place}: {headers[index].strip()!r} is given twice. Keep one of them." for index in found.repeated
    ]
    return row, problems + [
        f"{table}: the column {headers[index]!r} looks like {column!r} but would be ignored. Give its values "
        f"as {column!r}, or, if it means something else, add an empty column {column!r}."
        for index, column in found.lookalikes.items()
        if not is_blank(values[index])
    ]


def stray_options(record: Record, row: Row, table: str) -> list[str]:
    """For a row without options: a problem if it has them under another name, and so is not open."""
    number = whole_number(row.get("answer") if row.get("position") is None else row["position"])

    def looks_like_options(name: str, value: object) -> bool:
        # `answers` also names the accepted answers to an open question, so it takes a position to tell.
        if name.endswith("answers") and number is not None:
            return max(number, 2) <= len(as_list(value) or ())
        return bool(_OPTION_LIKE.fullmatch(name)) and not is_empty(value)

    return [
        f"{table}: the column {header!r} looks like options but would be ignored. Name them "
        "`options` or A, B, ..., or, if the questions have none, rename or remove it."
        for header, value in record.cells
        if looks_like_options(column_name(header), value)
    ][:1]
