"""The part of a video that one question may see."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cachedmethod
from numpy.typing import NDArray

from harness.cache import Store, content_key
from harness.errors import UndecodableError, VideoError
from harness.settings import Decoder
from harness.video import decord, pyav
from harness.video.decoding import jpegs, jpegs_alone
from harness.video.file import REPLACED, VERSION, Stamp, Video, digest_of, steadily, unchanged
from harness.video.index import VideoIndex
from harness.video.picture import Picture
from harness.video.scanning import MAX_FRAMES

__all__ = ["Clip", "Vectors", "Video", "VideoLibrary"]

Vectors = NDArray[np.float32]

_BATCH = 64  # frames of a pool that are described at once
_MAX_CHUNK = 256  # frames of a pool in memory at once, where keyframes are far apart
INDEX_BYTES = 64 * MAX_FRAMES  # in memory, of all videos together


class Clip:
    """A video from `start_s` to `end_s`. Every primitive reads through it, so none can see another frame.

    Frame 0 is the one on screen at `start_s`, and times count from there.
    """

    def __init__(self, video: Video, end_s: float | None, store: Store, start_s: float | None = None) -> None:
        self._video = video
        self._store = store
        self._times_s = video.index.times_s
        self.start_s = start_s or 0.0
        end_s = min(video.index.duration_s, math.inf if end_s is None else end_s)
        if not 0 <= self.start_s < end_s:
            raise VideoError(
                f"The clip starts at {self.start_s:g} s, but it ends at {end_s:g} s "
                f"(the video lasts {video.index.duration_s:g} s). Give a start from 0 to before the end."
            )
        stop = bisect_left(self._times_s, end_s)
        self._first = min(self._on_screen(0), stop - 1)
        self.n_frames = stop - self._first
        self.duration_s = self._since_start(end_s)

    def clamp(self, frame: int) -> int:
        return frame if 0 <= frame < self.n_frames else min(max(frame, 0), self.n_frames - 1)

    def time_of(self, frame: int) -> float:
        frame = self.clamp(frame)
        return self._since_start(self._times_s[self._first + frame]) if frame else 0.0

    def index_at(self, second: float) -> int:
        return self.clamp(self._on_screen(second) - self._first)

    def in_video(self, frames: Sequence[int]) -> list[int]:
        """The video's own numbers for these frames. Caches go by them, so that its clips share values."""
        return [self._first + self.clamp(frame) for frame in frames]

    def _on_screen(self, second: float) -> int:
        # The microsecond keeps a rounding error from choosing the frame before.
        return bisect_right(self._times_s, self.start_s + second + 1e-6) - 1

    def _since_start(self, video_s: float) -> float:
        # Rounded, so that 3.3 to 8.3 lasts 5 seconds and not a trifle more.
        return round(video_s - self.start_s, 9) if self.start_s else video_s

    def uniform(self, count: int) -> list[int]:
        """Distinct frames evenly spaced in time, from the first to the last; a single one is the middle."""
        if count >= self.n_frames:
            return list(range(self.n_frames))
        last_s = self.time_of(self.n_frames)
        seconds = [last_s / 2] if count == 1 else np.linspace(0, last_s, max(count, 0))
        return sorted({self.index_at(second) for second in seconds})

    def pool(self, fps: float, max_frames: int) -> list[int]:
        """Frames at a fixed rate, which is lowered where it would give too many."""
        count = math.ceil(self.duration_s * fps)
        step_s = 1 / fps if count <= max_frames else self.duration_s / max_frames
        return sorted({self.index_at(step * step_s) for step in range(min(count, max_frames))})

    def pictures(self, frames: Sequence[int], max_pixels: int) -> list[Picture]:
        """The frames in the order given, each decoded once at each size."""
        return self._pictures(self.in_video(frames), max_pixels)

    def _pictures(self, wanted: Sequence[int], max_pixels: int) -> list[Picture]:
        distinct = sorted(set(wanted))
        stem = content_key(self._video.key, max_pixels)
        try:
            blobs = self._store.map(
                distinct, lambda frame: f"{stem}/{frame}", lambda new: jpegs(self._video, new, max_pixels)
            )
        except UndecodableError:  # the frame at fault may be another question's, decoded along with these
            blobs = jpegs_alone(self._video, distinct, max_pixels)
        pictures = dict(zip(distinct, map(Picture, blobs), strict=True))
        return [pictures[frame] for frame in wanted]

    def describe(
        self,
        frames: Sequence[int],
        max_pixels: int,
        store: Store,
        name: str,
        to_vectors: Callable[[list[Picture]], Vectors],
    ) -> Vectors:
        """A row of numbers for each of one or more frames, cached under the name of what computes them."""

        def rows(chunk: list[int]) -> bytes:
            pictures = self._pictures(chunk, max_pixels)
            return b"".join(
                to_vectors(pictures[i : i + _BATCH]).tobytes() for i in range(0, len(chunk), _BATCH)
            )

        blobs = store.map(
            list(self._chunks(frames)),
            lambda chunk: content_key(self._video.key, max_pixels, name, chunk),
            lambda chunks: map(rows, chunks),
        )
        return np.frombuffer(b"".join(blobs), np.float32).reshape(len(frames), -1)

    def _chunks(self, frames: Sequence[int]) -> Iterator[list[int]]:
        """Cut at keyframes where they allow it: a stretch in two chunks is decoded twice."""
        chunk: list[int] = []
        for _, stretch in groupby(self.in_video(frames), self._video.index.stretch_of):
            if len(chunk) >= _BATCH:
                yield chunk
                chunk = []
            chunk += stretch
            while len(chunk) > _MAX_CHUNK:
                yield chunk[:_MAX_CHUNK]
                del chunk[:_MAX_CHUNK]
        yield chunk


class VideoLibrary:
    """Opens videos, reading each file through once and remembering it until it changes."""

    def __init__(self, store: Store, decoder: Decoder = "pyav") -> None:
        if decoder == "decord":
            decord.require()
        self._store = store
        self._decoder = decoder
        self._lock = threading.Lock()
        self._videos: LRUCache[object, Video] = LRUCache(INDEX_BYTES, _index_bytes)
        self._pinned: dict[Path, str] = {}

    def clip(self, path: Path, end_s: float | None = None, start_s: float | None = None) -> Clip:
        """Raises VideoError, with the path in its message."""
        try:
            return Clip(self.open(path), end_s, self._store, start_s)
        except VideoError as error:
            raise VideoError(f"{path}: {error}") from error

    def open(self, path: Path) -> Video:
        """The file as it is now. Raises VideoError, with a message that leaves the path to the caller."""
        video = steadily(path, lambda stamp: self._open(path, stamp))
        if self._pinned.get(path, video.digest) != video.digest:
            raise VideoError(REPLACED)
        return video

    def pin(self, path: Path) -> Video:
        """Open it, and from now on refuse other bytes in its place: scores on the two would not compare."""
        video = self.open(path)
        self._pinned[path] = video.digest
        return video

    @cachedmethod(lambda self: self._videos, lock=lambda self: self._lock)
    def _open(self, path: Path, stamp: Stamp) -> Video:
        def scan() -> bytes:
            with unchanged(path, stamp):
                index = decord.scan(path) if self._decoder == "decord" else pyav.scan(path)
                return b"%s\n%s" % (digest_of(path).encode(), index.to_bytes())

        record = self._store.get(content_key(str(path.resolve()), stamp, self._decoder, VERSION), scan)
        digest, _, index = record.partition(b"\n")
        return Video(path, digest.decode(), VideoIndex.from_bytes(index), self._decoder, stamp)


def _index_bytes(video: Video) -> int:
    return 2000 + 8 * (len(video.index.times_s) + len(video.index.pts) + len(video.index.keyframes))
