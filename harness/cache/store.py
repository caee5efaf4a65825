"""Stores of bytes, which compute each value once."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache

from harness.cache.disk import Disk
from harness.settings import CacheSettings

T = TypeVar("T")


def content_key(*parts: object) -> str:
    """A digest of JSON-able parts."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Store:
    """Bytes by key. This one keeps nothing."""

    def get(self, key: str, compute: Callable[[], bytes]) -> bytes:
        """One value."""
        return self.map([key], str, lambda _: [compute()])[0]

    def map(
        self, items: Sequence[T], key: Callable[[T], str], compute: Callable[[list[T]], Iterable[bytes]]
    ) -> list[bytes]:
        """A value for each item. `compute` gets those that nobody has made or is making, in their order."""
        return list(compute(list(items)))


class DiskStore(Store):
    """Computes each value once, however many threads want it at the same moment.

    The values that were used last, up to `memory_mb`, are served without reading the disk.
    """

    def __init__(
        self, folder: Path, size_gb: float, *, evict_while_open: bool = True, memory_mb: int = 0
    ) -> None:
        self._disk = Disk(folder, size_gb, evict_while_open)
        self._lock = threading.Lock()
        self._in_flight: dict[str, Future[bytes]] = {}
        self._recent: LRUCache[str, bytes] = LRUCache(memory_mb * 2**20, _footprint)

    def map(
        self, items: Sequence[T], key: Callable[[T], str], compute: Callable[[list[T]], Iterable[bytes]]
    ) -> list[bytes]:
        keys = [key(item) for item in items]
        found: dict[str, bytes] = {}
        futures: dict[str, Future[bytes]] = {}
        claimed: dict[str, T] = {}
        with self._lock:
            for name, item in zip(keys, items, strict=True):
                if name in self._recent:
                    found[name] = self._recent[name]
                    continue
                if name not in self._in_flight:
                    self._in_flight[name] = Future()
                    claimed[name] = item
                futures[name] = self._in_flight[name]
        if not futures:
            return [found[name] for name in keys]
        try:
            for name, value in self._fill(claimed, compute):
                futures[name].set_result(value)
        except BaseException as error:
            for name in claimed:
                if not futures[name].done():
                    futures[name].set_exception(error)
            raise
        finally:
            self._release(claimed)
        return [found[name] if name in found else futures[name].result() for name in keys]

    def close(self) -> None:
        """Shrink to the size bound and let go of the files."""
        self._disk.close()

    def _fill(
        self, claimed: dict[str, T], compute: Callable[[list[T]], Iterable[bytes]]
    ) -> Iterator[tuple[str, bytes]]:
        stored = self._disk.read_many(list(claimed)) if claimed else {}
        yield from ((name, stored[name]) for name in claimed if name in stored)
        if missing := {name: item for name, item in claimed.items() if name not in stored}:
            for name, value in zip(missing, compute(list(missing.values())), strict=True):
                yield name, self._disk.add(name, value)

    def _release(self, claimed: Iterable[str]) -> None:
        with self._lock:
            for name in claimed:
                future = self._in_flight.pop(name)
                if not future.exception() and _footprint(future.result()) <= self._recent.maxsize:
                    self._recent[name] = future.result()


def _footprint(value: bytes) -> int:
    return len(value) + 400  # its key, and its place in the tables


class Caches:
    """The stores, each with a size bound of its own."""

    def __init__(self, settings: CacheSettings) -> None:
        root = settings.dir
        # The first reply to a call is the record, so a run never evicts replies under itself.
        self.replies = DiskStore(root / "replies", settings.replies_gb, evict_while_open=False, memory_mb=8)
        self.frames = DiskStore(root / "frames", settings.frames_gb, memory_mb=64)
        self.features = DiskStore(root / "features", settings.features_gb)
        # Apart from the features, which for a large model would soon push out a whole pool's vectors.
        self.signals = DiskStore(root / "signals", settings.signals_gb, memory_mb=32)

    def close(self) -> None:
        for store in (self.replies, self.frames, self.features, self.signals):
            store.close()
