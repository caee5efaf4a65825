"""MomentSeeker's text queries."""

import logging
from pathlib import PurePosixPath

from toolkit.data import times
from toolkit.data.benchmarks.benchmark import Benchmark
from toolkit.data.cells import RowReader
from toolkit.data.questions import DraftQuestion, Spans

logger = logging.getLogger(__name__)

_LABEL = "answering_time_interval"


class MomentSeeker(Benchmark):
    title = "MomentSeeker"
    annotations = ("t2v.json",)
    n_validation, n_held_out = 261, 739
    split_by_video = True

    def row(self, read: RowReader, position: int) -> DraftQuestion | None:
        if _LABEL not in read.row and "candidate_video_list" in read.row:
            read.faults.append(
                "the older layout ranks clips and has no spans. Use t2v.json of avery00/MomentSeeker."
            )
            return None
        if read.text("qry_img_path") or read.text("qry_video_path"):
            read.faults.append(
                "the query has an image or a clip, and a harness gets only text. Use t2v.json."
            )
        pairs: Spans = read(times.pairs, _LABEL, otherwise=())
        # A slip in a published label must neither stop the benchmark nor shrink it.
        if any(end <= start for start, end in pairs):
            logger.warning(
                "MomentSeeker, query %d: an interval of %s does not end after it starts. "
                "A reversed one is turned round; no answer can match one without length.",
                position,
                pairs,
            )
        return DraftQuestion(
            id=str(position),
            video=PurePosixPath(read.required("src_video_path")).name,
            text=read.required("qry_text"),
            spans=tuple((min(pair), max(pair)) for pair in pairs),
            category=read.text("task"),
        )
