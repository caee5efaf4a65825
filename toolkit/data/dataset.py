"""Loading the configured questions and proving that their videos can be read."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from harness.answers.prompts import Kind
from harness.cache import content_key
from harness.errors import InputError, VideoError
from harness.machine import usable_cpus
from harness.settings import CacheSettings
from harness.video.clip import VideoLibrary
from toolkit.data.copies import keep_together
from toolkit.data.formats import read_data
from toolkit.data.judge import Judge
from toolkit.data.questions import Question, Split
from toolkit.data.settings import DataSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    questions: Sequence[Question]
    fingerprint: str  # of the videos' bytes, the questions, the answers, the split and the user's scorer

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Of its questions, the most common first."""
        return tuple(kind for kind, _ in Counter(one.kind for one in self.questions).most_common())

    def side(self, split: Split) -> list[Question]:
        return [question for question in self.questions if question.split == split]


class DataConfig(Protocol):
    """The sections of a config that reading its data needs."""

    @property
    def data(self) -> DataSettings: ...

    @property
    def cache(self) -> CacheSettings: ...


def read_questions(config: DataConfig) -> tuple[list[Question], list[str]]:
    """The good rows, and the problems of the others. Opens no video, but runs the user's format and scorer.

    Raises InputError if the data as a whole cannot be read.
    """
    questions, problems = read_data(config.data, config.cache.dir)
    if config.data.scorer is None:
        return questions, problems
    try:
        judge = Judge(config.data.scorer)
        if first := next((question for question in questions if question.is_open), None):
            judge.check(first.accepted, first.text)
        elif not problems:
            raise InputError("data.scorer scores open questions, and the data has none. Remove the key.")
    except InputError as error:
        return questions, [*problems, *error.problems]
    return [replace(one, judge=judge) if one.is_open else one for one in questions], problems


def load_dataset(
    questions: Sequence[Question], problems: Sequence[str], library: VideoLibrary, needed: Sequence[Split]
) -> Dataset:
    """Sets each question's unit, and moves copies of a video to one side.

    Raises InputError, with `problems` and those of the videos, or else each needed side that is empty.
    """
    broken = video_problems(questions, library)
    questions = [one for one in questions if one.id not in broken]
    digests, durations_s = {}, {}
    for path in dict.fromkeys(one.path for one in questions):
        video = library.open(path)
        digests[path], durations_s[path] = video.digest, video.index.duration_s
    questions, conflicts = keep_together(questions, digests)
    problems = [*problems, *broken.values(), *conflicts, *_spans_past_the_end(questions, durations_s)] or [
        f"data.path: none of its questions, on {_count_videos(digests)}, is in the {split} split. Add videos "
        "or change data.split_seed; in a table of your own, a `split` column or data.validation sets "
        "the sides."
        for split in needed
        if all(question.split != split for question in questions)
    ]
    if problems:
        raise InputError(*problems)
    rows = [_row_key(question, digests[question.path]) for question in questions]
    scorers = {question.judge.fingerprint for question in questions if question.judge}
    return Dataset(questions, content_key(sorted(rows), *scorers))


def _count_videos(digests: Mapping[Path, str]) -> str:
    n_different = len(set(digests.values()))
    return f"{n_different} videos" + (" and copies of them" if n_different < len(digests) else "")


def _row_key(q: Question, digest: str) -> str:
    start = [] if q.start_s is None else [q.start_s]  # a row without one keeps the key of its tracked runs
    return content_key(digest, q.text, q.options, q.accepted or q.answer, q.spans, q.end_s, q.split, *start)


def video_problems(questions: Sequence[Question], library: VideoLibrary) -> dict[str, str]:
    """By a question's id, why it cannot be asked: its video is broken, or ends before its `start`."""

    def open_video(path: Path) -> float | VideoError:
        try:
            return library.pin(path).index.duration_s
        except VideoError as error:
            return error

    paths = list(dict.fromkeys(question.path for question in questions))
    with ThreadPoolExecutor(usable_cpus()) as pool:  # on a stop, `map` cancels what has not begun
        opened = dict(zip(paths, pool.map(open_video, paths), strict=True))
    problems = {}
    for one in questions:
        if isinstance(found := opened[one.path], VideoError):
            problems[one.id] = f"{one.place}: the video {one.video!r} is broken. {found}"
        elif one.start_s and one.start_s >= found:
            problems[one.id] = (
                f"{one.place}: start is {one.start_s:g} s, but the video {one.video!r} ends at {found:g} s. "
                "Give seconds, not frames or milliseconds. If it is already cut, leave start and end empty."
            )
    return problems


def _spans_past_the_end(questions: Sequence[Question], durations_s: Mapping[Path, float]) -> list[str]:
    """A problem if they are the rule, as with another unit. A few only warn: a benchmark must still load."""
    late = [
        f"{q.place}: the span [{start:g}, {end:g}] starts after its video's end, {durations_s[q.path]:g} s."
        for q in questions
        if q.spans and q.path in durations_s
        for start, end in [max(q.spans)]
        if start >= durations_s[q.path]
    ]
    fix = "Give spans in seconds, not in frames or milliseconds."
    if len(late) > len(questions) / 2:
        return [f"{late[0]} So it is in {len(late):,} of {len(questions):,} questions. {fix}"]
    for cause in late:
        logger.warning("%s No answer can match it. %s", cause, fix)
    return []
