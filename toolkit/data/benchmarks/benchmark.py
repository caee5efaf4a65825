"""What sets one benchmark apart from the others, and the cells that several have."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

from toolkit.data import cells
from toolkit.data.cells import CellError, Row, RowReader
from toolkit.data.questions import Spans
from toolkit.data.records import Record

__all__ = ["Benchmark", "Entry", "facets", "letter_at"]


@dataclass(frozen=True)
class Entry:
    """A Question before its file is found and its side is drawn."""

    id: str
    video: str
    text: str
    category: str
    options: tuple[str, ...] = ()
    answer: str = ""
    spans: Spans = ()
    end_s: float | None = None
    facets: tuple[tuple[str, str], ...] = ()
    other_files: tuple[str, ...] = ()  # tried in turn where no file is named `video`


@dataclass(frozen=True)
class Benchmark:
    title: str
    annotations: tuple[str, ...]  # where the file may lie in the downloaded folder
    video_folders: tuple[str, ...]  # where the videos may lie, seen from that file's folder
    n_validation: int
    n_held_out: int
    entry: Callable[[RowReader, int], Entry | None]  # of a row and its position; None leaves the row out
    split_by_video: bool = False
    flatten: Callable[[Iterable[Record]], Iterator[Record]] = iter  # to one record for each question


def letter_at(row: Row, column: str, options: tuple[str, ...]) -> str:
    """The letter of the option whose position, from 0, the column gives."""
    given = cells.required(row, column)
    letters = {str(position): letter for position, letter in enumerate(LETTERS[: len(options)])}
    if letter := letters.get(given.removesuffix(".0")):
        return letter
    raise CellError(f"{column} is {given!r}. Give the right option's position, from 0 to {len(options) - 1}.")


def facets(read: RowReader, *columns: str) -> tuple[tuple[str, str], ...]:
    return tuple((column, value) for column in columns if (value := read.text(column)))
