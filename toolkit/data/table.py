"""A user's own table of questions. docs/data.md describes the format."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import InputError
from toolkit.data import cells, gold, times
from toolkit.data.answer_key import AmbiguousNumberError, AnswerKey
from toolkit.data.cells import CellError, Row, RowReader
from toolkit.data.columns import named_cells, stray_options
from toolkit.data.demo import make_demo
from toolkit.data.options import has_options, read_options, with_options_of_question
from toolkit.data.questions import BadRow, DraftQuestion, Question, Split
from toolkit.data.records import Record, read_records
from toolkit.data.settings import DEMO, AnswerNumbers, DataSettings
from toolkit.data.splits import digest, draw_side
from toolkit.data.tokens import fold
from toolkit.data.videos import VideoFolder, written_video

__all__ = ["BadRow", "TableFormat", "read_table", "read_unlabelled"]


class TableFormat:
    """The data format of a file with a row for each question, and of the demo."""

    title = "The table"
    has_subtitles = False

    def read(self, settings: DataSettings, cache_dir: Path) -> tuple[list[Question], list[str]]:
        if settings.path is None:
            raise InputError(
                "data.path is not set. Name your table of questions; docs/data.md gives its format."
            )
        path = make_demo(cache_dir, settings.demo_videos) if settings.path == Path(DEMO) else settings.path
        return read_table(read_records(path), path, settings.videos or path.parent, settings)


def read_table(
    records: Iterable[Record], path: Path, videos: Path, settings: DataSettings
) -> tuple[list[Question], list[str]]:
    """As `DataFormat.read`, for the records that come from `path`. Relative video names start at `videos`."""
    table = _TableReader(records, path, videos, labelled=True)
    table.read_answers(settings.answer_numbers)
    questions = table.questions(settings.validation, settings.split_seed)
    return questions, table.all_problems()


def read_unlabelled(path: Path, videos: Path, *, is_open: bool) -> tuple[list[Question], list[BadRow]]:
    """As `read_table`, without gold and splits. Raises InputError unless each problem is one row's alone.

    Rows without options are open if some have an answer, ask for spans if some have spans, and else
    are as `is_open` says.
    """
    table = _TableReader(read_records(path), path, videos, labelled=False, expects_open=is_open)
    if "spans" not in table.gold_columns and (is_open or table.gold_columns):
        for row in table.rows:
            row.is_open = not row.options
    questions = table.questions(0, 0)
    if table.problems or not questions:
        raise InputError(*table.all_problems())
    return questions, [
        BadRow(row.id, row.video, row.text, f"{row.place}: {' '.join(row.faults)}", position)
        for position, row in enumerate(table.rows)
        if row.faults
    ]


@dataclass
class _TableRow(DraftQuestion):
    """As much of a row as can be read."""

    cells: Row = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    is_reported: bool = False  # a problem of the table stands for this row's
    side: Split | None = None  # as written

    @property
    def unit(self) -> str:
        """What its side is drawn for."""
        return fold(self.group or self.video)


class _TableReader:
    """Its rows, each read alone and then checked against the others."""

    def __init__(
        self,
        records: Iterable[Record],
        path: Path,
        videos: Path,
        *,
        labelled: bool,
        expects_open: bool = False,
    ) -> None:
        self.name, self.videos = path.name, VideoFolder(videos)
        self.labelled, self.expects_open = labelled, expects_open
        self.problems: list[str] = []  # those that are no single row's
        self.id_places: dict[str, str] = {}
        self.gold_columns: set[str] = set()  # those that rows without options fill
        self.rows = [
            _TableRow(place=record.place, faults=[record.problem]) if record.problem else self._read(record)
            for record in records
            if record.problem or not all(cells.is_blank(value) for _, value in record.cells)
        ]
        if not self.rows:
            raise InputError(f"{path}: holds no questions. Add a row for each question.")

    def all_problems(self) -> list[str]:
        of_rows = [f"{row.place}: {fault}" for row in self.rows for fault in row.faults]
        return list(dict.fromkeys([*self.problems, *of_rows]))  # a column's problem recurs in every row

    def read_answers(self, numbers: AnswerNumbers | None) -> None:
        rows = [row for row in self.rows if row.options]
        key = AnswerKey([(row.cells, row.options) for row in rows], numbers)
        ambiguous = []
        for row in rows:
            try:
                row.answer = key.letter(row.cells, row.options)
            except AmbiguousNumberError as error:
                ambiguous.append(f"{row.place}: {error}")
                row.is_reported = True
            except CellError as error:
                row.faults.append(str(error))
        more = f" So it is in {len(ambiguous):,} rows." if ambiguous[1:] else ""
        self.problems += [problem + more for problem in ambiguous[:1]]

    def questions(self, validation: float, split_seed: int) -> list[Question]:
        self._report_wrong_folder()
        self._report_lost_options()
        self._derive_ids()
        self._refuse_the_rarer_kind()
        rows = self._good()
        written = {(row.unit, row.side): row.place for row in reversed(rows) if row.side}
        drawn = {unit: draw_side(unit, validation, split_seed) for unit in {row.unit for row in rows}}
        questions = []
        for row in rows:
            side = row.side or drawn[row.unit]
            if fault := written and _leak(row, side, written):
                row.faults.append(fault)
            else:
                questions.append(row.question(side, "column" if row.side else "video"))
        return questions

    def _good(self) -> list[_TableRow]:
        return [row for row in self.rows if not row.faults and not row.is_reported]

    def _read(self, record: Record) -> _TableRow:
        named, problems = named_cells(record, self.name)
        is_choice = has_options(named)
        if not is_choice and not (self.expects_open and cells.is_blank(named.get("answer"))):
            named = with_options_of_question(named)
            is_choice = has_options(named)
        read = RowReader(named)
        row = _TableRow(read.text("id"), record.place, cells=named, faults=read.faults)
        if row.id and (first := self.id_places.setdefault(row.id, row.place)) != row.place:
            row.faults.append(f"the id {row.id!r} is also at {first}. Give each row its own.")
        if written := read(written_video, otherwise=""):
            row.video, path, fault = self.videos.find(written)
            row.path = path or row.path
            row.faults += [fault] if fault else []
        row.text = read.required("question")
        row.category, row.group = read.text("category"), read.text("group")
        row.side = read(cells.split, otherwise=None) if self.labelled else None
        row.end_s = read(times.end_s, otherwise=None)
        row.start_s = read(times.start_s, row.end_s, otherwise=None)
        if self.labelled and not cells.is_empty(named.get("spans")):
            row.spans = read(gold.spans, row.start_s, row.end_s, otherwise=())
        elif is_choice:
            row.options = read(read_options, otherwise=())
        else:
            self.gold_columns |= {one for one in ("answer", "spans") if not cells.is_empty(named.get(one))}
            problems += stray_options(record, named, self.name)
            if self.labelled and not problems:
                row.accepted = read(gold.accepted, record.delimiter == ";", otherwise=())
                row.answer, row.is_open = " | ".join(row.accepted), True
        for problem in problems:
            if problem.startswith(own := f"{row.place}: "):  # a JSON object has headers of its own
                row.faults.append(problem.removeprefix(own))
            else:
                self.problems.append(problem)
                row.is_reported = True
        return row

    def _report_wrong_folder(self) -> None:
        """One mistake is reported once, where a line for each row would bury the other problems."""
        if len(missing := self.videos.missing) > 1 and not self.videos.has_any:
            self.problems.insert(
                0,
                f"{self.name}: none of its {len(missing):,} videos, such as {next(iter(missing))!r}, "
                f"is in {self.videos.folder}. Set data.videos to the folder that holds them.",
            )
            for row in self.rows:
                if missing.get(row.video) in row.faults:
                    row.faults.remove(missing[row.video])
                    row.is_reported = True

    def _report_lost_options(self) -> None:
        """A letter is an open answer only as the exception in a table without any options."""
        rows = self._good()
        n_open = sum(row.is_open for row in rows)
        lettered = [row.place for row in rows if row.is_open and gold.names_an_option(row.cells)]
        if lettered and (2 * len(lettered) > n_open or n_open < len(rows)):
            more = f", as have {len(lettered) - 1:,} more" if lettered[1:] else ""
            self.problems.append(
                f"{lettered[0]}: this row has a letter for its answer but no options{more}. Give "
                '`options` or the columns A, B, ... If the letter itself is the answer, write ["B"].'
            )

    def _derive_ids(self) -> None:
        """Tracked runs know rows by these, so what goes into them must not change; `start` does not."""
        repeats: Counter[str] = Counter()
        for row in self._good():
            if row.id:
                continue
            gold_ = row.answer or row.spans
            stem = digest(row.video, row.text, row.options, gold_, row.category, row.group, row.end_s)[:12]
            while not row.id or self.id_places.setdefault(row.id, row.place) != row.place:
                repeats[stem] += 1
                row.id = stem if repeats[stem] == 1 else f"{stem}-{repeats[stem]}"

    def _refuse_the_rarer_kind(self) -> None:
        """The grounding questions stay or the others, whichever are more. Overlap is no accuracy."""
        kinds: dict[str, list[_TableRow]] = {}
        for row in self._good():
            kinds.setdefault(
                "multiple choice or open" if row.options or row.is_open else "grounding", []
            ).append(row)
        if len(kinds) < 2:
            return
        common, rare = sorted(kinds, key=lambda kind: -len(kinds[kind]))
        hint = "" if self.labelled else " If the rows without options are open questions, add --open."
        for row in kinds[rare]:
            row.faults.append(
                f"this row is {rare}, but {kinds[common][0].place} is {common}. "
                f"Give each kind a table of its own.{hint}"
            )


def _leak(row: _TableRow, side: Split, written: dict[tuple[str, Split], str]) -> str:
    """A fault if the row is not on the side that other rows give its group or video."""
    other: Split = "held-out" if side == "validation" else "validation"
    place = written.get((row.unit, other))
    # Splitting a video by question is a choice that users may make, but only by writing it out.
    if place is None or (not row.group and (row.unit, side) in written):
        return ""
    what = f"group {row.group!r}" if row.group else f"video {row.video!r}"
    return (
        f"this row falls in {side}, but {place} puts its {what} in {other}. Give these rows the same split."
    )
