"""Loading the configured questions and proving that their videos can be read."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.cache import content_key
from harness.errors import InputError, VideoError
from harness.video.clip import VideoLibrary
from toolkit.data.demo import make_demo
from toolkit.data.questions import Question, Split
from toolkit.data.settings import DEMO
from toolkit.data.table import read_table
from toolkit.settings import Config


@dataclass(frozen=True)
class Dataset:
    questions: Sequence[Question]
    fingerprint: str  # of the videos' bytes, the questions, the answers and the split

    def side(self, split: Split) -> list[Question]:
        return [question for question in self.questions if question.split == split]


def read_questions(config: Config) -> tuple[list[Question], list[str]]:
    """The good rows, and the problems of the others. Opens no video.

    Raises InputError if the data as a whole cannot be read.
    """
    data = config.data
    if data.path is None:
        raise InputError("data.path is not set. Name your table of questions; docs/data.md gives its format.")
    path = make_demo(config.cache.dir, data.demo_videos) if data.path == Path(DEMO) else data.path
    return read_table(
        path, data.videos or path.parent, validation=data.validation, split_seed=data.split_seed
    )


def load_dataset(
    questions: Sequence[Question], problems: Sequence[str], library: VideoLibrary, needed: Sequence[Split]
) -> Dataset:
    """Raises InputError, with `problems` and every broken video, or else each needed side that is empty."""

    def digest(video: Path) -> str | VideoError:
        try:
            return library.open(video).digest
        except VideoError as error:
            return error

    videos = list(dict.fromkeys(question.path for question in questions))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        digests = dict(zip(videos, pool.map(digest, videos), strict=True))
    broken = [
        f"{question.place}: the video {question.video!r} is broken. {digests[question.path]}"
        for question in questions
        if isinstance(digests[question.path], VideoError)
    ]
    problems = [*problems, *broken] or [
        f"data.path: none of its questions, on {len(videos)} videos, is in the {split} split. "
        "Add a `split` column, or change data.validation or data.split_seed."
        for split in needed
        if all(question.split != split for question in questions)
    ]
    if problems:
        raise InputError(*problems)
    rows = [
        content_key(digests[q.path], q.text, q.options, q.answer, q.spans, q.end_s, q.split)
        for q in questions
    ]
    return Dataset(questions, content_key(sorted(rows)))
