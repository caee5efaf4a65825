"""The part of a video that one question may see."""

import hashlib
import json
import math
import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cachedmethod
from numpy.typing import NDArray

from harness.cache import Store, content_key
from harness.errors import VideoError
from harness.settings import Decoder
from harness.video import decord, pyav
from harness.video.picture import JPEG_QUALITY, Picture, fit

Vectors = NDArray[np.float32]

_CHUNK = 64  # frames held in memory at once while a pool is described
_DECODERS = threading.BoundedSemaphore(os.cpu_count() or 1)  # more at once would only cost memory


@dataclass(frozen=True)
class Video:
    path: Path
    digest: str  # of the file's bytes
    index: pyav.VideoIndex
    decoder: Decoder = "pyav"


class Clip:
    """A video up to `end_s`. Every primitive reads through it, so none can see a later frame."""

    def __init__(self, video: Video, end_s: float | None, store: Store) -> None:
        self._video = video
        self._store = store
        self._times_s = video.index.times_s
        end_s = math.inf if end_s is None else end_s
        self.n_frames = bisect_left(self._times_s, end_s)
        self.duration_s = min(video.index.duration_s, end_s)

    def clamp(self, frame: int) -> int:
        return min(max(frame, 0), self.n_frames - 1)

    def time_of(self, frame: int) -> float:
        return self._times_s[self.clamp(frame)]

    def index_at(self, second: float) -> int:
        # The microsecond keeps a rounding error from choosing the frame before.
        return self.clamp(bisect_right(self._times_s, second + 1e-6) - 1)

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
        wanted = [self.clamp(frame) for frame in frames]
        distinct = sorted(set(wanted))
        size = fit(self._video.index.width, self._video.index.height, max_pixels)
        stem = content_key(self._video.digest, self._video.decoder, size, JPEG_QUALITY)
        jpegs = self._store.map(
            distinct, lambda frame: f"{stem}/{frame}", lambda new: self._decode(new, size)
        )
        pictures = dict(zip(distinct, map(Picture, jpegs), strict=True))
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
        frames = [self.clamp(frame) for frame in frames]
        blobs = store.map(
            [frames[start : start + _CHUNK] for start in range(0, len(frames), _CHUNK)],
            lambda chunk: content_key(self._video.digest, self._video.decoder, max_pixels, name, chunk),
            lambda chunks: (to_vectors(self.pictures(chunk, max_pixels)).tobytes() for chunk in chunks),
        )
        return np.frombuffer(b"".join(blobs), np.float32).reshape(len(frames), -1)

    def _decode(self, frames: list[int], size: tuple[int, int]) -> Iterator[bytes]:
        decode = decord.decode if self._video.decoder == "decord" else pyav.decode
        try:
            with _DECODERS:
                for image in decode(self._video.path, self._video.index, frames, size):
                    yield Picture.of(image).jpeg
        except VideoError as error:
            raise VideoError(f"{self._video.path}: {error}") from error


class VideoLibrary:
    """Opens videos, reading each file through once and remembering it until it changes."""

    def __init__(self, store: Store, decoder: Decoder = "pyav") -> None:
        if decoder == "decord":
            decord.require()
        self._store = store
        self._decoder = decoder
        self._lock = threading.Lock()
        self._videos: LRUCache[object, Video] = LRUCache(128)

    def clip(self, path: Path, end_s: float | None = None) -> Clip:
        return Clip(self.open(path), end_s, self._store)

    @cachedmethod(lambda self: self._videos, lock=lambda self: self._lock)
    def open(self, path: Path) -> Video:
        """Raises VideoError, with a message that leaves the path to the caller."""
        try:
            stat = path.stat()
            stamp = content_key(
                str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, self._decoder
            )
            record = json.loads(self._store.get(stamp, lambda: _scan(path, self._decoder)))
        except OSError as error:
            raise VideoError(
                f"It cannot be read ({error.strerror}). Check the file's permissions."
            ) from error
        return Video(path, record["digest"], pyav.VideoIndex(**record["index"]), self._decoder)


def _scan(path: Path, decoder: Decoder) -> bytes:
    index = decord.scan(path) if decoder == "decord" else pyav.scan(path)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return json.dumps({"digest": digest, "index": asdict(index)}).encode()
