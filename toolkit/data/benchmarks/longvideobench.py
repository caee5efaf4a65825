"""LongVideoBench's validation set: the authors' JSON, and the table that lmms-eval reads."""

from toolkit.data import cells, times
from toolkit.data.benchmarks.benchmark import Benchmark, facets, letter_at
from toolkit.data.cells import Row, RowReader
from toolkit.data.options import complete, listed
from toolkit.data.questions import DraftQuestion


class LongVideoBench(Benchmark):
    title = "LongVideoBench"
    has_subtitles = True
    annotations = ("lvb_val.json", "validation-00000-of-00001.parquet")
    n_validation, n_held_out = 446, 891

    def row(self, read: RowReader, position: int) -> DraftQuestion:
        options: tuple[str, ...] = read(_options, otherwise=())
        return DraftQuestion(
            id=read.required("id"),
            video=read.required("video_path"),
            text=read.required("question"),
            options=options,
            answer=read(letter_at, "correct_choice", options, otherwise="") if options else "",
            end_s=read(times.end_s, "duration", otherwise=None),  # the official loader samples no further
            category=read.text("question_category"),
            facets=facets(read, "duration_group", "level"),
        )


def _options(row: Row) -> tuple[str, ...]:
    if candidates := listed(row, "candidates"):
        return complete(candidates)
    return complete([cells.text(row, f"option{number}") for number in range(5)], padding=("", "N/A"))
