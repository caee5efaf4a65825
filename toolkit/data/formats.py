"""What a data format is, and reading the data in the one that `data.format` names."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, runtime_checkable

from harness.errors import InputError, ToolkitError
from harness.plugins import is_plugin, load, split_name
from toolkit.data.questions import Question
from toolkit.data.records import Record
from toolkit.data.settings import FORMATS, DataSettings
from toolkit.data.table import read_table


@runtime_checkable
class DataFormat(Protocol):
    """A way in which labelled questions are stored. Its class is called without arguments."""

    title: str  # names the data in sentences
    has_subtitles: bool  # whether it comes with subtitles, wherever they lie

    def read(self, settings: DataSettings, cache_dir: Path) -> tuple[list[Question], list[str]]:
        """The good rows, and for the others messages that give the place, the cause and the fix.

        Ids are unique, and the same data and settings give the same ids and split. The videos must exist
        but are not opened. Raises InputError if the data as a whole cannot be read.
        """


class RowFormat(ABC):
    """A format that gives plain rows, which get a table's checks, ids and split."""

    title = "The data"
    has_subtitles = False

    @abstractmethod
    def rows(self, path: Path, settings: DataSettings) -> Iterable[Mapping[str, object]]:
        """The questions at `data.path`, by the columns of a table. `place` may name a row in messages.

        The names of videos start at `data.videos`, or else at `path` or the folder that holds it.
        """

    def read(self, settings: DataSettings, cache_dir: Path) -> tuple[list[Question], list[str]]:
        if (path := settings.path) is None or not path.exists():
            cause = "is not set" if path is None else f"is {path}, which does not exist"
            raise InputError(f"data.path {cause}. Name the file or folder that {type(self).__name__} reads.")
        records = (
            _record(f"{type(self).__name__}, row {number}", row)
            for number, row in enumerate(self.rows(path, settings), 1)
        )
        folder = path if path.is_dir() else path.parent
        return read_table(records, path, settings.videos or folder, settings)


def data_format(name: str) -> DataFormat:
    """The format with this short name, or the user's own, whose module it runs. Raises InputError."""
    fix = "Name a class that takes no arguments, derives from toolkit.data.RowFormat and defines `rows`."
    with _user_code(name, fix):
        if not isinstance(found := load("data.format", FORMATS.get(name, name))(), DataFormat):
            raise TypeError("it is no data format")
    return found


def read_data(settings: DataSettings, cache_dir: Path) -> tuple[list[Question], list[str]]:
    """As `DataFormat.read`, in the format that the settings name."""
    chosen = data_format(settings.format)
    with _user_code(settings.format, "Correct the class, or the data that it reads."):
        questions, problems = chosen.read(settings, cache_dir)
        if len({one.id for one in questions if isinstance(one, Question)}) < len(questions):
            raise TypeError("`read` must give Questions, each with an id of its own")
        return list(questions), list(map(str, problems))


@contextmanager
def _user_code(name: str, fix: str) -> Iterator[None]:
    """A fault in the user's own format is bad input. One in ours keeps its traceback."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, ToolkitError) or not is_plugin(name):
            raise
        _, module, attribute = split_name(name)
        raise InputError(
            f"data.format: {module}:{attribute} failed ({type(error).__name__}: {error}). {fix}"
        ) from error


def _record(place: str, row: object) -> Record:
    if not isinstance(row, Mapping):
        return Record(place, problem='not a dict. Give each row as {"video": ..., "question": ..., ...}.')
    cells = tuple((str(column), _plain(value)) for column, value in row.items())
    return Record(str(row.get("place") or place), cells)


def _plain(value: object) -> object:
    """Paths, tuples and numpy's values, as a file would hold them."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
