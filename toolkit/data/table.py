"""A user's own table of questions. docs/data.md describes the format."""

import re
from collections import Counter
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from harness.errors import InputError
from toolkit.data import cells
from toolkit.data.cells import CellError, Row, RowReader
from toolkit.data.questions import Question, Spans, Split
from toolkit.data.records import Record, column_name, read_records
from toolkit.data.splits import digest, draw_side
from toolkit.data.videos import find_video, video_name

__all__ = ["read_table"]

_COLUMNS = re.compile(r"video|question|options|answer|spans|id|category|group|split|end|[a-z]")
# Ignoring a misnamed one of these would show hidden frames or mix the sides, with no sign of it.
_GUARDED = {"end": "end", "cutoff": "end", "realtime": "end", "split": "split", "group": "group"}


def read_table(
    path: Path, videos: Path, *, validation: float, split_seed: int, labelled: bool = True
) -> tuple[list[Question], list[str]]:
    """The good rows, and a message for each problem in the others.

    Relative video names start at `videos`; the files must exist but are not opened. `validation` is the
    share of groups drawn for that side. Unless `labelled`, gold and splits are ignored, and a row without
    options asks for a span. Raises InputError if the file as a whole cannot be read.
    """
    table = _Table(path.name, videos, validation, split_seed, labelled)
    for record in read_records(path):
        table.add(record)
    questions = [question for question in table.of_one_kind() if table.keeps_together(question)]
    if not questions and not table.problems:
        raise InputError(f"{path}: holds no questions. Add a row for each question.")
    return questions, list(dict.fromkeys(table.problems))  # a column's problem recurs in every row


class _Table:
    """The questions read so far, and what later rows are checked against."""

    def __init__(self, name: str, videos: Path, validation: float, split_seed: int, labelled: bool) -> None:
        self.labelled = labelled
        self.name, self.videos, self.validation, self.split_seed = name, videos, validation, split_seed
        self.questions: list[Question] = []
        self.problems: list[str] = []
        self.id_places: dict[str, str] = {}
        self.repeats: Counter[str] = Counter()
        self.given_sides: dict[tuple[str, Split], str] = {}

    def add(self, record: Record) -> None:
        if record.problem:
            self.problems.append(f"{record.place}: {record.problem}")
        if all(cells.is_blank(value) for _, value in record.cells):
            return
        n_problems = len(self.problems)
        read = RowReader(self._row(record))
        given_id = read(self._id, record.place, otherwise="")
        video, path = read(self._video, otherwise=("", self.videos))
        text, category, group = read.required("question"), read.text("category"), read.text("group")
        side = read(cells.split, otherwise=None) if self.labelled else None
        end_s = read(cells.end_s, otherwise=None)
        grounding = cells.has_spans(read.row) if self.labelled else not self._has_options(read.row)
        spans: Spans = read(cells.spans, end_s, otherwise=()) if grounding and self.labelled else ()
        options: tuple[str, ...] = () if grounding else read(cells.options, otherwise=())
        answer = read(cells.answer, options, otherwise="") if options and self.labelled else ""
        self.problems += [f"{record.place}: {fault}" for fault in read.faults]
        if len(self.problems) > n_problems:
            return
        unit = _unit(group, video)
        if side:
            self.given_sides.setdefault((unit, side), record.place)
        id_ = given_id or self._derive_id(
            record.place, video, text, options, answer or spans, category, group, end_s
        )
        side = side or draw_side(unit, self.validation, self.split_seed)
        self.questions.append(
            Question(
                id_, record.place, video, path, text, options, answer, side, category, group, end_s, spans
            )
        )

    def of_one_kind(self) -> list[Question]:
        """The questions of the more common kind. Accuracy and overlap cannot be pooled in one score."""
        kinds: dict[str, list[Question]] = {}
        for question in self.questions:
            kinds.setdefault("grounding" if question.grounding else "multiple choice", []).append(question)
        if len(kinds) < 2:
            return self.questions
        common, rare = sorted(kinds, key=lambda kind: -len(kinds[kind]))
        self.problems += [
            f"{question.place}: this row is {rare}, but {kinds[common][0].place} is {common}. "
            "Give each kind a table of its own."
            for question in kinds[rare]
        ]
        return kinds[common]

    def keeps_together(self, question: Question) -> bool:
        """Whether the question is on the side that other rows give its group or video."""
        unit = _unit(question.group, question.video)
        other: Split = "held-out" if question.split == "validation" else "validation"
        place = self.given_sides.get((unit, other))
        # Splitting a video by question is a choice that users may make, but only by writing it out.
        if place is None or (not question.group and (unit, question.split) in self.given_sides):
            return True
        what = f"group {question.group!r}" if question.group else f"video {question.video!r}"
        self.problems.append(
            f"{question.place}: this row falls in {question.split}, but {place} puts its {what} "
            f"in {other}. Give these rows the same split."
        )
        return False

    def _row(self, record: Record) -> Row:
        row: dict[str, object] = {}
        lookalikes = []
        for header, value in record.cells:
            column, resembles = _column(header)
            if column in row:
                place = record.header_place or record.place
                self.problems.append(f"{place}: {header.strip()!r} is given twice. Keep one of them.")
            elif column:
                row[column] = value
            elif resembles and not cells.is_blank(value):
                lookalikes.append((header, resembles))
        self.problems += [
            f"{self.name}: the column {header!r} looks like {column!r} but would be ignored. "
            f"Rename it to {column!r}, or, if it means something else, add an empty column {column!r}."
            for header, column in lookalikes
            if column not in row
        ]
        return row

    def _has_options(self, row: Row) -> bool:
        return any(
            row.get(column) != "[]" and not cells.is_blank(row.get(column))
            for column in ("options", "a", "b")
        )

    def _id(self, row: Row, place: str) -> str:
        given = cells.text(row, "id")
        if given and self.id_places.setdefault(given, place) != place:
            raise CellError(f"the id {given!r} is also at {self.id_places[given]}. Give each row its own.")
        return given

    def _derive_id(self, place: str, *content: object) -> str:
        stem = digest(*content)[:12]
        while True:
            self.repeats[stem] += 1
            id_ = stem if self.repeats[stem] == 1 else f"{stem}-{self.repeats[stem]}"
            if self.id_places.setdefault(id_, place) == place:
                return id_

    def _video(self, row: Row) -> tuple[str, Path]:
        written = cells.required(row, "video")
        name = video_name(written, self.videos)
        if path := find_video(written, self.videos):
            return name, path
        raise CellError(
            f"the video {name!r} is not in {self.videos}. "
            "Put it there, or set data.videos to the folder that holds it."
        )


@lru_cache(maxsize=1024)
def _column(header: str) -> tuple[str, str]:
    """The column that a header names, or else the guarded column that it resembles."""
    name = re.sub(r"^(option|choice)(_|(?!s))(?=[a-z]$)", "", column_name(header))  # but not "options"
    if _COLUMNS.fullmatch(name):
        return name, ""
    words = column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).split("_")
    for word in words:
        for guarded, column in _GUARDED.items():
            is_typo = word[:1] == guarded[0] and get_close_matches(word, [guarded], cutoff=0.8)
            if is_typo or word.startswith(guarded):
                return "", column
    return "", ""


def _unit(group: str, video: str) -> str:
    """What stays on one side of the split."""
    return cells.fold(group or video)
