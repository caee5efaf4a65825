"""The decoder threads that all questions share.

A frame costs the decoding of its stretch, from the keyframe before it. So wanted frames wait by stretch,
and the thread that takes a stretch decodes it once for everybody who waits.
"""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import groupby

from harness.errors import VideoError
from harness.machine import usable_cpus
from harness.video import decord, pyav
from harness.video.file import Video
from harness.video.picture import Picture

_Wanted = dict[int, Future[bytes]]

_THREADS = min(usable_cpus(), 16)  # more at once would only cost memory
_STRETCHES = 16  # for one opening of the file, at most


def jpegs(video: Video, frames: Sequence[int], max_pixels: int) -> Iterator[bytes]:
    """The frames, which ascend, within the budget. Raises VideoError."""
    return (future.result() for future in _decoders(os.getpid()).ask(video, frames, max_pixels))


def jpegs_alone(video: Video, frames: Sequence[int], max_pixels: int) -> list[bytes]:
    """The same, decoded on this thread and with no other frame."""
    decode = decord.decode if video.index.suits_decord else pyav.decode
    try:
        return video.read(
            lambda: [Picture.of(image).jpeg for image in decode(video.path, video.index, frames, max_pixels)]
        )
    except VideoError as error:
        raise type(error)(f"{video.path}: {error}") from error


class Decoders:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._lock = threading.Lock()
        self._waiting: dict[tuple[Video, int], dict[int, _Wanted]] = {}

    def ask(self, video: Video, frames: Sequence[int], max_pixels: int) -> list[Future[bytes]]:
        futures = []
        with self._lock:
            for start, group in groupby(frames, video.index.stretch_of):
                stretches = self._waiting.setdefault((video, max_pixels), {})
                if start not in stretches:
                    self._pool.submit(self._serve, video, max_pixels)
                wanted = stretches.setdefault(start, {})
                futures += [wanted.setdefault(frame, Future()) for frame in group]
        return futures

    def _serve(self, video: Video, max_pixels: int) -> None:
        if not (wanted := self._take(video, max_pixels)):
            return
        frames = sorted(wanted)
        try:
            blobs = jpegs_alone(video, frames, max_pixels)
        except Exception as error:
            for future in wanted.values():
                future.set_exception(error)
        else:
            for frame, blob in zip(frames, blobs, strict=True):
                wanted[frame].set_result(blob)

    def _take(self, video: Video, max_pixels: int) -> _Wanted:
        """One thread's share of the stretches that have waited longest."""
        with self._lock:
            stretches = self._waiting.get((video, max_pixels), {})
            share = list(stretches)[: min(math.ceil(len(stretches) / _THREADS), _STRETCHES)]
            wanted = {frame: future for start in share for frame, future in stretches.pop(start).items()}
            if not stretches:
                self._waiting.pop((video, max_pixels), None)
        return wanted


@cache
def _decoders(pid: int) -> Decoders:
    """Those of one process, since threads do not survive a fork."""
    return Decoders(ThreadPoolExecutor(_THREADS, "decoder"))
