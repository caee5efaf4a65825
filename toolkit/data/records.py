"""The rows of a JSONL, JSON, CSV, Parquet or Excel file, each with its place."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from harness.errors import InputError
from toolkit.data.headers import HEADER_LINES, is_header
from toolkit.data.literals import JSON, Number, Pairs

__all__ = ["MAX_MB", "Record", "object_record", "read_records"]

MAX_MB = 256


@dataclass(frozen=True)
class Record:
    """One row as (column, value) pairs, or the reason why it cannot be read."""

    place: str
    cells: tuple[tuple[str, object], ...] = ()
    problem: str = ""
    header_place: str = ""  # where the columns are named, if not in the row itself
    delimiter: str = ""  # between its cells, in CSV


def read_records(path: Path) -> Iterator[Record]:
    """The file's rows in order. Raises InputError if the file as a whole cannot be read."""
    reader = _READERS.get(path.suffix.lower())
    try:
        _check_size(path, path.stat().st_size)
        if reader is None or path.is_dir():
            raise InputError(f"{path}: not a table. Give a file that ends in {', '.join(_READERS)}.")
        yield from reader(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check data.path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path}: not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from error


def _check_size(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_MB * 2**20:
        raise InputError(f"{path}: holds more than the limit of {MAX_MB} MB. Drop unused columns or rows.")


def _csv(path: Path) -> Iterator[Record]:
    lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    n_above, delimiter = _find_header(path, lines)
    # Without `strict`, a quote that is never closed swallows the rows below it in silence.
    rows = csv.reader(islice(lines, n_above, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while n_above + rows.line_num < len(lines):
        place = f"{path.name}, line {n_above + rows.line_num + 1}"
        try:
            row = next(rows)
        except csv.Error as error:
            problem = f'not valid CSV ({error}). Put the cell in quotes and write "" for a quote inside it.'
            if not header:
                raise InputError(f"{place}: {problem}") from error
            yield Record(place, problem=problem)
            continue
        if not header:
            header, header_place = row, place
        elif any(cell.strip() for cell in row[len(header) :]):
            cause = f"{len(row)} cells under {len(header)} columns"
            yield Record(place, problem=f"{cause}. Put quotes around cells that contain {delimiter!r}.")
        elif row != header:  # files joined end to end repeat it
            cells = tuple(zip_longest(header, row[: len(header)]))
            yield Record(place, cells, header_place=header_place, delimiter=delimiter)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The header's index and delimiter. Its names are known, so neither has to be guessed."""
    for index, line in enumerate(lines[:HEADER_LINES]):
        for delimiter in ",;\t|":
            if is_header(line.split(delimiter)):
                return index, delimiter
    raise InputError(
        f"{path}: no header with the columns video and question in the first {HEADER_LINES} lines. "
        "Name the columns so, with commas, semicolons or tabs between them."
    )


def _json(path: Path) -> Iterator[Record]:
    """One list or one object per line, whatever the file's name: Hugging Face writes lines into .json."""
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() == ".jsonl" and not re.match(r"\s*\[", text):
        return _json_lines(path, text)
    fix = "Write a list of objects, or one object per line."
    try:
        rows = JSON.decode(text)
    except (json.JSONDecodeError, RecursionError) as error:
        if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
            return _json_lines(path, text)
        raise InputError(f"{path}: not valid JSON ({error}). {fix}") from error
    if isinstance(rows, Pairs):
        lists = [one for _, one in rows if isinstance(one, list) and one and isinstance(one[0], Pairs)]
        if is_header(key for key, value in rows if key == "video" or not isinstance(value, list | Pairs)):
            rows = [rows]
        elif len(lists) == 1:  # as in {"version": 2, "data": [...]}
            rows = lists[0]
    if not isinstance(rows, list):
        raise InputError(f"{path}: the top level is not a list. {fix}")
    return (object_record(f"{path.name}, item {number}", row) for number, row in enumerate(rows, 1))


def _json_lines(path: Path, text: str) -> Iterator[Record]:
    # Not splitlines(), which also cuts at characters that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = f"{path.name}, line {number}"
            try:
                yield object_record(place, JSON.decode(line))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                yield Record(place, problem=f"not valid JSON ({cause}). Write one whole object per line.")


def object_record(place: str, value: object) -> Record:
    if isinstance(value, tuple):
        return Record(place, value)
    return Record(place, problem='not a JSON object. Write it as {"video": ..., "question": ..., ...}.')


def _parquet(path: Path) -> Iterator[Record]:
    import pyarrow.parquet  # slow to import, and most tables are text

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            _check_size(path, sum(group.total_byte_size for group in groups))
            table = file.read()
        names, columns = table.column_names, [column.to_pylist() for column in table.columns]
        for index, name in enumerate(names):
            if name in ("answer", "label") and (labels := _class_labels(table.schema.metadata, name)):
                columns[index] = [labels.get(value) for value in columns[index]]
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not readable as Parquet ({error}). Export it again.") from error
    for number, row in enumerate(zip(*columns, strict=True), 1):
        yield Record(
            f"{path.name}, row {number}", tuple(zip(names, row, strict=True)), header_place=path.name
        )


def _class_labels(metadata: dict[bytes, bytes] | None, column: str) -> dict[int, str]:
    """Hugging Face stores a ClassLabel as a number, and its names beside the table."""
    try:
        names = json.loads((metadata or {})[b"huggingface"])["info"]["features"][column]["names"]
        return {number: Number(name) for number, name in enumerate(names)}
    except (KeyError, TypeError, ValueError):
        return {}


def _excel(path: Path) -> Iterator[Record]:
    from toolkit.data.excel import read_sheet  # slow to import

    first, (names, *rows) = read_sheet(path, MAX_MB * 2**20)
    header = [name if isinstance(name, str) else "" for name in names]
    for number, row in enumerate(rows, first + 1):
        if row != names:  # sheets joined end to end repeat it
            cells = tuple(zip(header, row, strict=True))
            yield Record(f"{path.name}, row {number}", cells, header_place=f"{path.name}, row {first}")


_READERS = {
    **dict.fromkeys([".csv", ".tsv"], _csv),
    **dict.fromkeys([".jsonl", ".json"], _json),
    ".parquet": _parquet,
    **dict.fromkeys([".xlsx", ".xlsm"], _excel),
}
