"""The order in which a search asks its validation questions, and the parts that it asks them in."""

import random
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from itertools import accumulate

_ANSWERS_A_PART = 192  # three fillings of an executor with 64 slots
_FEWEST_PARTS, _MOST_PARTS = 4, 16


class QuestionOrder:
    """Videos are shuffled once and kept whole, since a video's questions share frames and prefixes."""

    def __init__(self, question_ids: Sequence[str], videos: Sequence[Hashable], seed: int) -> None:
        by_video: dict[Hashable, list[str]] = {}
        for key, video in zip(question_ids, videos, strict=True):
            by_video.setdefault(video, []).append(key)
        groups = random.Random(seed).sample(list(by_video.values()), len(by_video))
        self.ids = [key for group in groups for key in group]
        self.videos = [number for number, group in enumerate(groups) for _ in group]
        self._video_ends = list(accumulate(map(len, groups)))

    def part_end(self, start: int, n_running: int) -> int:
        """Where the part from `start` ends. It holds whole videos, and more when fewer candidates run."""
        total = len(self.ids)
        size = max(min(_ANSWERS_A_PART // n_running, total // _FEWEST_PARTS), total // _MOST_PARTS)
        if total - start < 1.5 * size:
            return total
        ends = self._video_ends
        return ends[max(bisect_right(ends, start + size) - 1, bisect_right(ends, start))]
