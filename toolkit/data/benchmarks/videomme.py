"""Video-MME: the flat table, and the first release with one object for each video."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase as LETTERS

from toolkit.data import cells
from toolkit.data.benchmarks.benchmark import Benchmark, facets
from toolkit.data.cells import CellError, Row, RowReader
from toolkit.data.options import complete, listed
from toolkit.data.questions import DraftQuestion
from toolkit.data.records import Record, object_record, read_records


class VideoMme(Benchmark):
    title = "Video-MME"
    has_subtitles = True
    annotations = ("videomme/test-00000-of-00001.parquet", "test-00000-of-00001.parquet")
    video_folders = ("data", "../data")
    n_validation, n_held_out = 450, 2250

    def records(self, path: Path) -> Iterator[Record]:
        for record in read_records(path):
            questions = dict(record.cells).get("questions")
            if not isinstance(questions, list):
                yield record
                continue
            for number, value in enumerate(questions, 1):
                # A Parquet file gives dicts where JSON gives pairs.
                pairs = tuple(value.items()) if isinstance(value, dict) else value
                question = object_record(f"{record.place}, question {number}", pairs)
                inherited = tuple(cell for cell in record.cells if cell[0] not in dict(question.cells))
                yield Record(question.place, inherited + question.cells, question.problem)

    def row(self, read: RowReader, position: int) -> DraftQuestion:
        stem = read(_stem, otherwise="")
        options: tuple[str, ...] = read(_options, otherwise=())
        return DraftQuestion(
            id=read.required("question_id"),
            video=f"{stem}.mp4",
            text=read.required("question"),
            options=options,
            answer=read(_answer, options, otherwise="") if options else "",
            category=read.text("task_type"),
            facets=facets(read, "duration", "domain"),
        )

    def file_names(self, row: DraftQuestion) -> list[str]:
        return [row.video.removesuffix(".mp4") + suffix for suffix in (".mp4", ".MP4", ".mkv")]


def _stem(row: Row) -> str:
    """Files are named by the YouTube id. `video_id` is a serial number."""
    if not cells.text(row, "videoID") and (match := re.search(r"[?&]v=([\w-]+)", cells.text(row, "url"))):
        return match[1]
    return cells.required(row, "videoID")


def _options(row: Row) -> tuple[str, ...]:
    lettered = complete(listed(row, "options") or listed(row, "choices"))
    return tuple(
        re.sub(rf"^{letter}\.\s*(?=\S)", "", option)
        for letter, option in zip(LETTERS, lettered, strict=False)
    )


def _answer(row: Row, options: tuple[str, ...]) -> str:
    """Always a letter, even where another option's text is that letter."""
    letters = tuple(LETTERS[: len(options)])
    if (given := cells.required(row, "answer")).upper() not in letters:
        raise CellError(f"the answer {given!r} names no option. Give a letter from A to {letters[-1]}.")
    return given.upper()
