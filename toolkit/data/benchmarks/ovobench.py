"""OVO-Bench's multiple-choice tasks, on the source videos or on the clips cut from them."""

import math

from toolkit.data import cells, times
from toolkit.data.benchmarks.benchmark import Benchmark, letter_at
from toolkit.data.cells import CellError, Row, RowReader
from toolkit.data.options import complete, listed
from toolkit.data.questions import DraftQuestion

_MODES = {
    **dict.fromkeys(["EPM", "ASI", "HLD"], "backward"),
    **dict.fromkeys(["OCR", "ACR", "ATR", "STU", "FPD", "OJR"], "realtime"),
    **dict.fromkeys(["REC", "SSR", "CRR"], "forward"),
}


class OvoBench(Benchmark):
    title = "OVO-Bench"
    annotations = ("ovo_bench_new.json", "data/ovo_bench_new.json")
    video_folders = ("src_videos", "chunked_videos")
    n_validation, n_held_out = 489, 979

    def row(self, read: RowReader, position: int) -> DraftQuestion | None:
        if (mode := read(_mode, otherwise="")) == "forward":  # not multiple choice
            return None
        id_ = read.required("id")
        options: tuple[str, ...] = read(_options, otherwise=())
        return DraftQuestion(
            id=id_,
            video=read.required("video"),  # also for a cut clip: the statistics cluster by the source
            text=read.required("question"),
            options=options,
            # The column `answer` is free text, and in some rows that of a wrong option.
            answer=read(letter_at, "gt", options, otherwise="") if options else "",
            end_s=read(_cut_s, otherwise=None),
            category=read.text("task"),
            facets=(("mode", mode),),
        )

    def file_names(self, row: DraftQuestion) -> list[str]:
        return [row.video, f"{row.id}.mp4"]


def _mode(row: Row) -> str:
    if (task := cells.required(row, "task")) not in _MODES:
        raise CellError(f"unknown task {task!r}. Give one of {', '.join(_MODES)}.")
    return _MODES[task]


def _options(row: Row) -> tuple[str, ...]:
    return complete(listed(row, "options"))


def _cut_s(row: Row) -> int:
    """The official code cuts at the query time rounded up."""
    if (query_s := times.end_s(row, "realtime")) is None:
        raise CellError("no realtime, so the future would be shown. Give the query time in seconds.")
    return math.ceil(query_s)
