"""A .csv or .jsonl file of answers, which holds the finished rows however its command ends."""

import csv
import io
import json
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from toolkit.evaluation.unfinished import Unfinished
from toolkit.outputs import is_stream, replace_file

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_SHORTEST_PAUSE_S = 1
_PAUSE_PER_WRITE = 50  # in times that a write takes, so that a long file costs a fixed share of the time


class RowFile:
    """The rows stand in the order of their positions. Without a path, nothing is written."""

    def __init__(self, path: Path | None, columns: Iterable[str], work: Unfinished) -> None:
        self._path = path
        self._work = work
        self._is_csv = path is not None and path.suffix.lower() == ".csv"
        # Excel takes a file for UTF-8 only if it starts with a BOM.
        self._header = "\ufeff" + _csv_line(columns) if self._is_csv else ""
        self._lines: dict[int, str] = {}
        self._written = work.rows_in(path) if path else 0
        self._due = time.monotonic() + _SHORTEST_PAUSE_S

    def add(self, position: int, row: Mapping[str, object]) -> None:
        if self._path is None:
            return
        self._lines[position] = (
            _csv_line(map(_cell, row.values())) if self._is_csv else json.dumps(row) + "\n"
        )
        if (now := time.monotonic()) > self._due and self._has_news and not is_stream(self._path):
            self._write(self._path)
            self._due = now + max(_SHORTEST_PAUSE_S, _PAUSE_PER_WRITE * (time.monotonic() - now))

    def remove(self, positions: Iterable[int]) -> None:
        for position in positions:
            self._lines.pop(position, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._path and (error is None or self._has_news):
            self._write(self._path)
        if error and self._written:
            error.add_note(f"{self._written:,} finished rows are in {self._path}.")

    @property
    def _has_news(self) -> bool:
        """A run that goes on begins with fewer rows than the stopped one left in the file."""
        return len(self._lines) > self._written

    def _write(self, path: Path) -> None:
        text = self._header + "".join(self._lines[position] for position in sorted(self._lines))
        content = text.encode(errors="replace")
        if is_stream(path):
            path.write_bytes(content)
        else:
            self._work.will_write(content, len(self._lines))
            replace_file(path, content)
        self._written = len(self._lines)


def _csv_line(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()


def _cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value is None or value == {} else json.dumps(value)
