"""A video file as it was when it was opened, and telling whether it still is."""

import hashlib
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from harness.errors import VideoError
from harness.settings import Decoder
from harness.video.container import file_faults
from harness.video.index import VideoIndex
from harness.video.picture import JPEG_QUALITY

T = TypeVar("T")
Stamp = tuple[int, ...]

REPLACED = "The file was replaced while it was in use. Put it back, or run the command anew."

# Part of every cache key. Raise it when a file's index or pictures change.
VERSION = 2

SAMPLE_BYTES = 4096
_ATTEMPTS = 3


@dataclass(frozen=True)
class Video:
    path: Path
    digest: str  # of the file's bytes
    index: VideoIndex = field(compare=False)
    decoder: Decoder = "pyav"
    stamp: Stamp = ()

    @property
    def key(self) -> tuple[object, ...]:
        """All that its pictures depend on, besides their size."""
        return self.digest, self.decoder, JPEG_QUALITY, VERSION

    def read(self, read: Callable[[], T]) -> T:
        """What `read` gives while the file holds the bytes of `digest`, or VideoError."""

        def checked(stamp: Stamp) -> T:
            if stamp != self.stamp and digest_of(self.path) != self.digest:
                raise VideoError(REPLACED)
            with unchanged(self.path, stamp):
                return read()

        return steadily(self.path, checked)


def stamp_of(path: Path) -> Stamp:
    """Cheap, and different after a write.

    A copy can keep the size and the time of modification, but not the time of change. FAT and some
    network drives have none, so the start, the middle and the end of the file count too.
    """
    with file_faults(path):
        stat, sample = sample_file(path, lambda size: (0, size // 2, max(size - SAMPLE_BYTES, 0)))
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, sample


def sample_file(path: Path, starts: Callable[[int], Iterable[int]]) -> tuple[os.stat_result, int]:
    """The file's status, and a checksum of its bytes at the places that `starts` gives for its size."""
    with path.open("rb", buffering=0) as file:
        stat = os.fstat(file.fileno())
        sample = b"".join(os.pread(file.fileno(), SAMPLE_BYTES, start) for start in starts(stat.st_size))
    return stat, zlib.crc32(sample)


def digest_of(path: Path) -> str:
    with file_faults(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _ChangedError(Exception):
    pass


@contextmanager
def unchanged(path: Path, stamp: Stamp) -> Iterator[None]:
    """Within `steadily`, drops what was read, or the error in reading it, if the file changed meanwhile."""
    try:
        yield
    except VideoError:
        if stamp_of(path) == stamp:
            raise
        raise _ChangedError from None
    if stamp_of(path) != stamp:
        raise _ChangedError


def steadily(path: Path, read: Callable[[Stamp], T]) -> T:
    """Call `read` with the file's stamp, and again if it changed: a mere `touch` must not end a search."""
    for _ in range(_ATTEMPTS):
        try:
            return read(stamp_of(path))
        except _ChangedError:
            continue
    raise VideoError("The file keeps changing. Wait until it is written in full.")
