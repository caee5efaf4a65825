"""A clip that spares a question the work that earlier ones did on the same video."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import _lru_cache_wrapper, cache
from typing import Any, TypeVar

from cachetools import LRUCache

from harness.cache import Store, content_key
from harness.video.clip import Clip, Vectors
from harness.video.picture import Picture

T = TypeVar("T")

_MEMO_BYTES = 128 * 2**20
_BYTES_PER_INDEX = 40


class Memo:
    """Lists of frames and matrices of vectors, shared by all questions. Nobody may change them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: LRUCache[Hashable, Any] = LRUCache(_MEMO_BYTES, _size)

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            known: T | None = self._values.get(key)
        if known is not None:
            return known
        if _size(value := compute()) <= _MEMO_BYTES:
            with self._lock:
                value = self._values.setdefault(key, value)
        return value


class MemoClip(Clip):
    """Gives pictures that know their digests, so that a cached call reads and hashes no JPEG."""

    def __init__(self, clip: Clip, memo: Memo) -> None:
        vars(self).update(vars(clip))
        self._clip = clip
        self._memo = memo
        self._name = (self._video.key, self.start_s, self.n_frames)

    def uniform(self, count: int) -> list[int]:
        return self._memo.get((self._name, count), lambda: self._clip.uniform(count))

    def pool(self, fps: float, max_frames: int) -> list[int]:
        key = (self._name, self.duration_s, fps, max_frames)
        return self._memo.get(key, lambda: self._clip.pool(fps, max_frames))

    def pictures(self, frames: Sequence[int], max_pixels: int) -> list[Picture]:
        if not frames:
            return []
        asked, wanted = list(frames), self.in_video(frames)
        load = cache(lambda: self._clip.pictures(asked, max_pixels))
        digests = self._store.get(
            content_key("digests", self._video.key, max_pixels, wanted),
            lambda: " ".join(picture.digest for picture in load()).encode(),
        )
        return [_Unread(digest, load, place) for place, digest in enumerate(digests.decode().split())]

    def describe(
        self,
        frames: Sequence[int],
        max_pixels: int,
        store: Store,
        name: str,
        to_vectors: Callable[[list[Picture]], Vectors],
    ) -> Vectors:
        key = (self._name, max_pixels, name, content_key(frames))
        return self._memo.get(key, lambda: self._clip.describe(frames, max_pixels, store, name, to_vectors))


class _Unread(Picture):
    """One of a call's pictures. They are read together, when the bytes of any are wanted."""

    _load: "_lru_cache_wrapper[list[Picture]]"
    _place: int

    def __init__(self, digest: str, load: Callable[[], list[Picture]], place: int) -> None:
        vars(self).update(digest=digest, _load=load, _place=place)

    @property
    def jpeg(self) -> bytes:
        return self._load()[self._place].jpeg

    def release(self) -> None:
        self._load.cache_clear()


def _size(value: Any) -> int:
    return 500 + int(getattr(value, "nbytes", _BYTES_PER_INDEX * len(value)))
