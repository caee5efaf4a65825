"""Which worker each video lives on, so that its frames, features and prefixes are made once."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Generic, TypeVar

W = TypeVar("W", bound=Hashable)


class Placement(Generic[W]):
    """Balances workers by questions. A video moves only from a worker that leaves, or to one that joins."""

    def __init__(self) -> None:
        self._homes: dict[Path, W] = {}
        self._questions: dict[Path, set[Hashable]] = defaultdict(set)
        self._loads: Counter[W] = Counter()

    def home(self, video: Path, question: Hashable) -> W:
        """There must be a worker."""
        if video not in self._homes:
            self._settle(video, min(self._loads, key=self._loads.__getitem__))
        home = self._homes[video]
        if question not in self._questions[video]:
            self._questions[video].add(question)
            self._loads[home] += 1
        return home

    def join(self, worker: W) -> None:
        videos: dict[W, list[Path]] = defaultdict(list)
        # Work comes in the order of the videos' names, so each worker needs some from all along it.
        for video in sorted(self._homes, key=lambda video: zlib.crc32(bytes(video))):
            videos[self._homes[video]].append(video)
        self._loads[worker] = 0
        while givers := [home for home in videos if videos[home]]:
            busiest = max(givers, key=self._loads.__getitem__)
            weight = len(self._questions[video := videos[busiest].pop()])
            if self._loads[worker] + weight < self._loads[busiest]:
                self._loads[busiest] -= weight
                self._settle(video, worker)

    def leave(self, worker: W) -> None:
        del self._loads[worker]
        self._homes = {video: home for video, home in self._homes.items() if home != worker}

    def _settle(self, video: Path, worker: W) -> None:
        self._homes[video] = worker
        self._loads[worker] += len(self._questions[video])
