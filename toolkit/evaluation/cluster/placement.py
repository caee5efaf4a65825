"""Which worker each video should go to, so that its frames, features and prefixes are made once."""

import zlib
from collections import Counter
from collections.abc import Collection
from math import ceil
from pathlib import Path


class Placement:
    """Gives the workers equal numbers of videos. It is only a preference: Dask moves tasks that wait."""

    def __init__(self) -> None:
        self._homes: dict[Path, str] = {}
        self._counts: Counter[str] = Counter()

    def home(self, video: Path) -> str | None:
        """None while there is no worker."""
        if video not in self._homes and self._counts:
            self._settle(video, min(self._counts, key=self._counts.__getitem__))
        return self._homes.get(video)

    def follow(self, workers: Collection[str]) -> None:
        """A video moves only from a worker that has left, or from one that has more than its share."""
        if set(workers) == set(self._counts):
            return
        homes, self._homes, self._counts = self._homes, {}, Counter(dict.fromkeys(workers, 0))
        # Work comes in the order of the videos' names, so a newcomer needs some from all along it.
        for video in sorted(homes, key=lambda video: zlib.crc32(bytes(video))):
            if homes[video] in workers and self._counts[homes[video]] < ceil(len(homes) / len(workers)):
                self._settle(video, homes[video])

    def _settle(self, video: Path, worker: str) -> None:
        self._homes[video] = worker
        self._counts[worker] += 1
