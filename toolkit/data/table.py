"""A user's own table of questions. docs/data.md describes the format."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from toolkit.data import cells, gold
from toolkit.data.cells import CellError, Row, RowReader
from toolkit.data.columns import named_cells, stray_options
from toolkit.data.questions import BadRow, Question, Spans, Split
from toolkit.data.records import Record, read_records
from toolkit.data.splits import digest, draw_side
from toolkit.data.tokens import fold
from toolkit.data.videos import find_video, video_name

__all__ = ["BadRow", "read_table", "read_unlabelled"]

_PUT_IT_THERE = "Put it there, or set data.videos to the folder that holds it."


def read_table(
    path: Path, videos: Path, *, validation: float, split_seed: int
) -> tuple[list[Question], list[str]]:
    """The good rows, and a message for each problem in the others.

    Relative video names start at `videos`; the files must exist but are not opened. `validation` is the
    share of groups drawn for that side. Raises InputError if the file as a whole cannot be read.
    """
    return _finish(path, _Table(path, videos, validation, split_seed, labelled=True))


def read_unlabelled(path: Path, videos: Path, *, is_open: bool) -> tuple[list[Question], list[BadRow]]:
    """As `read_table`, without gold and splits. Raises InputError unless a problem is one row's alone.

    Rows without options are open if some have an answer, ask for spans if some have spans, and else
    are as `is_open` says.
    """
    table = _Table(path, videos, 0, 0, labelled=False)
    if "spans" not in table.gold_columns and (is_open or table.gold_columns):
        table.questions = [replace(one, is_open=not one.options) for one in table.questions]
    questions, problems = _finish(path, table)
    errors: dict[str, list[str]] = {}
    for problem in problems:
        errors.setdefault(problem.partition(": ")[0], []).append(problem)
    if not questions or errors.keys() - table.rows.keys():
        raise InputError(*problems)
    return questions, [
        BadRow(*cells, " ".join(errors[place]), position)
        for position, (place, cells) in enumerate(table.rows.items())
        if place in errors
    ]


def _finish(path: Path, table: "_Table") -> tuple[list[Question], list[str]]:
    table.report_lost_options()
    table.report_wrong_folder()
    questions = [question for question in table.of_one_score() if table.keeps_together(question)]
    if not questions and not table.problems:
        raise InputError(f"{path}: holds no questions. Add a row for each question.")
    return questions, list(dict.fromkeys(table.problems))  # a column's problem recurs in every row


class _Table:
    """The questions read so far, and what later rows are checked against."""

    def __init__(
        self, path: Path, videos: Path, validation: float, split_seed: int, *, labelled: bool
    ) -> None:
        self.labelled = labelled
        self.name, self.videos, self.validation, self.split_seed = path.name, videos, validation, split_seed
        self.questions: list[Question] = []
        self.problems: list[str] = []
        self.id_places: dict[str, str] = {}
        self.repeats: Counter[str] = Counter()
        self.given_sides: dict[tuple[str, Split], str] = {}
        self.gold_columns: set[str] = set()  # those that rows without options fill
        self.lettered: list[str] = []  # the places of rows without options whose answer looks like one
        self.is_found: dict[str, bool] = {}  # by the video's name
        self.rows: dict[str, tuple[str, str, str]] = {}  # each one's id, video and question, by its place
        for record in read_records(path):
            self._add(record)

    def _add(self, record: Record) -> None:
        if record.problem:
            self.rows[record.place] = ("", "", "")
            self.problems.append(f"{record.place}: {record.problem}")
        if all(cells.is_blank(value) for _, value in record.cells):
            return
        n_problems = len(self.problems)
        row, problems = named_cells(record, self.name)
        self.problems += problems
        read = RowReader(row)
        given_id = read(self._id, record.place, otherwise="")
        video, path = read(self._video, otherwise=("", self.videos))
        text, category, group = read.required("question"), read.text("category"), read.text("group")
        self.rows[record.place] = (given_id, video or RowReader(row).text("video"), text)
        side = read(cells.split, otherwise=None) if self.labelled else None
        end_s = read(cells.end_s, otherwise=None)
        options, answer, accepted, spans = self._options_and_gold(record, read, end_s)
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
                id_,
                record.place,
                video,
                path,
                text,
                options,
                answer,
                side,
                category,
                group,
                end_s,
                spans,
                is_open=bool(accepted),
                accepted=accepted,
            )
        )

    def _options_and_gold(
        self, record: Record, read: RowReader, end_s: float | None
    ) -> tuple[tuple[str, ...], str, tuple[str, ...], Spans]:
        """The options, the answer, the accepted answers and the spans."""
        filled = {column for column in ("answer", "spans") if not cells.is_empty(read.row.get(column))}
        if self.labelled and "spans" in filled:
            return (), "", (), read(gold.spans, end_s, otherwise=())
        if gold.has_options(read.row):
            options: tuple[str, ...] = read(gold.options, otherwise=())
            answer = read(gold.answer, options, otherwise="") if options and self.labelled else ""
            return options, answer, (), ()
        self.gold_columns |= filled
        self.problems += stray_options(record, self.name)
        if gold.names_an_option(read.row):
            self.lettered.append(record.place)
        accepted: tuple[str, ...] = (
            read(gold.accepted, record.semicolons, otherwise=()) if self.labelled else ()
        )
        return (), " | ".join(accepted), accepted, ()

    def report_wrong_folder(self) -> None:
        """One mistake is told once, where a line for each row would bury the other problems."""
        if len(self.is_found) > 1 and not any(self.is_found.values()):
            self.problems = [
                f"{self.name}: none of its {len(self.is_found):,} videos, such as "
                f"{next(iter(self.is_found))!r}, is in {self.videos}. "
                "Set data.videos to the folder that holds them.",
                *(problem for problem in self.problems if not problem.endswith(_PUT_IT_THERE)),
            ]

    def report_lost_options(self) -> None:
        """A letter is an open answer only as the exception in a table without any options."""
        n_open = sum(question.is_open for question in self.questions)
        if self.lettered and n_open and (2 * len(self.lettered) > n_open or n_open < len(self.questions)):
            more = f", as have {len(self.lettered) - 1:,} more" if self.lettered[1:] else ""
            self.problems.append(
                f"{self.lettered[0]}: this row has a letter for its answer but no options{more}. Give "
                '`options` or the columns A, B, ... If the letter itself is the answer, write ["B"].'
            )

    def of_one_score(self) -> list[Question]:
        """The grounding questions or the others, whichever are more. Overlap is no accuracy."""
        kinds: dict[str, list[Question]] = {}
        for question in self.questions:
            name = "grounding" if question.kind == "grounding" else "multiple choice or open"
            kinds.setdefault(name, []).append(question)
        if len(kinds) < 2:
            return self.questions
        common, rare = sorted(kinds, key=lambda kind: -len(kinds[kind]))
        hint = "" if self.labelled else " If the rows without options are open questions, add --open."
        self.problems += [
            f"{question.place}: this row is {rare}, but {kinds[common][0].place} is {common}. "
            f"Give each kind a table of its own.{hint}"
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
        path = find_video(written, self.videos)
        self.is_found[name] = path is not None
        if path:
            return name, path
        raise CellError(f"the video {name!r} is not in {self.videos}. {_PUT_IT_THERE}")


def _unit(group: str, video: str) -> str:
    """What stays on one side of the split."""
    return fold(group or video)
