"""What the benchmarks share: the way from a download to its questions, and the cells that several have."""

import posixpath
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase as LETTERS

from harness.errors import InputError
from toolkit.data import cells
from toolkit.data.cells import CellError, Row, RowReader
from toolkit.data.questions import DraftQuestion, Question, Split
from toolkit.data.records import Record, read_records
from toolkit.data.settings import DEMO, DataSettings
from toolkit.data.splits import draw_validation
from toolkit.data.videos import find_video

__all__ = ["Benchmark", "facets", "letter_at"]

_MAX_NAMED = 5  # rows or videos that one message names; it counts the others


class Benchmark(ABC):
    """A data format with published files and a split of a fixed size. `data.path` is its file or folder."""

    title: str
    has_subtitles = False
    annotations: Sequence[str]  # where the file may lie in the downloaded folder
    video_folders: Sequence[str] = ("videos",)  # where the videos may lie, seen from that file's folder
    n_validation: int
    n_held_out: int
    split_by_video = False

    @abstractmethod
    def row(self, read: RowReader, position: int) -> DraftQuestion | None:
        """Without its place and its path. None leaves the row out."""

    def records(self, path: Path) -> Iterator[Record]:
        """One for each question in the annotation file."""
        return read_records(path)

    def file_names(self, row: DraftQuestion) -> Sequence[str]:
        """Those that its video may have, tried in turn."""
        return [row.video]

    def read(self, settings: DataSettings, cache_dir: Path) -> tuple[list[Question], list[str]]:
        path = self._annotation_file(settings.path)
        rows, problems = self._read_rows(path)
        units = [row.video if self.split_by_video else row.id for row in rows]
        share = self.n_validation / (self.n_validation + self.n_held_out)
        validation = draw_validation(units, round(share * len(units)), settings.split_seed)

        published = [Path(posixpath.normpath(path.parent / name)) for name in self.video_folders]
        folders = [settings.videos] if settings.videos else published
        questions, missing = [], []
        for row, unit in zip(rows, units, strict=True):
            files = (find_video(name, folder) for name in self.file_names(row) for folder in folders)
            if file := next(filter(None, files), None):
                row.path = file
                side: Split = "validation" if unit in validation else "held-out"
                questions.append(row.question(side, "video" if self.split_by_video else "question"))
            else:
                missing.append(repr(row.video))
        if missing := list(dict.fromkeys(missing)):
            n_videos = len({row.video for row in rows})
            problems.append(
                f"{path.name}: {len(missing):,} of its {n_videos:,} videos "
                f"cannot be found in {' or '.join(map(str, folders))}: {_some(missing, ', ')}. "
                "Unpack all the archives there, or set data.videos to the folder that holds the videos."
            )
        return questions, problems

    def _annotation_file(self, path: Path | None) -> Path:
        if path is None or path == Path(DEMO):
            raise InputError(
                f"data.path does not name {self.title}. Add --set data.path=FOLDER, with the folder "
                "that it was downloaded to; docs/benchmarks.md says how to get it."
            )
        if not posixpath.isdir(path):  # Path.is_dir raises where read_records would explain
            return path
        if file := next(filter(posixpath.isfile, (path / name for name in self.annotations)), None):
            return file
        raise InputError(
            f"{path}: holds no {' or '.join(self.annotations)}. Set data.path to the annotation file "
            f"of {self.title}; docs/benchmarks.md says how to get it."
        )

    def _read_rows(self, path: Path) -> tuple[list[DraftQuestion], list[str]]:
        """The good rows, and a message for each fault with the places that have it."""
        rows: list[DraftQuestion] = []
        id_places: dict[str, str] = {}
        fault_places: dict[str, list[str]] = {}
        for position, record in enumerate(self.records(path)):
            read = RowReader(dict(record.cells))
            row = None if record.problem else self.row(read, position)
            faults = [record.problem] if record.problem else read.faults
            columns = Counter(column for column, _ in record.cells)
            faults += [f"{name!r} is given twice. Keep one of them." for name, n in columns.items() if n > 1]
            if row and row.id and (first := id_places.setdefault(row.id, record.place)) != record.place:
                faults.append(f"the id {row.id!r} is also at {first}. Remove one of the two rows.")
            for fault in dict.fromkeys(faults):
                fault_places.setdefault(fault, []).append(record.place)
            if row and not faults:
                row.place = record.place
                rows.append(row)
        problems = [f"{_some(places, '; ')}: {fault}" for fault, places in fault_places.items()]
        if not rows:
            raise InputError(
                f"{path}: no row is a question of {self.title} that can be scored. "
                f"Check data.format, and set data.path to {self.annotations[0]}.",
                *problems,
            )
        return rows, problems


def letter_at(row: Row, column: str, options: tuple[str, ...]) -> str:
    """The letter of the option whose position, from 0, the column gives."""
    given = cells.required(row, column)
    letters = {str(position): letter for position, letter in enumerate(LETTERS[: len(options)])}
    if letter := letters.get(given.removesuffix(".0")):
        return letter
    raise CellError(f"{column} is {given!r}. Give the right option's position, from 0 to {len(options) - 1}.")


def facets(read: RowReader, *columns: str) -> tuple[tuple[str, str], ...]:
    return tuple((column, value) for column in columns if (value := read.text(column)))


def _some(names: Sequence[str], separator: str) -> str:
    n_more = len(names) - _MAX_NAMED
    return separator.join(names[:_MAX_NAMED]) + (f" and {n_more:,} more" if n_more > 0 else "")
