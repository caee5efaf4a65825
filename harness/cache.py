"""Caches on disk, keyed by content and shared across runs."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import diskcache

from harness.errors import InfrastructureError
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
    """Computes each value once, however many threads want it at the same moment."""

    def __init__(self, folder: Path, size_gb: float, *, evict_while_open: bool = True) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._in_flight: dict[str, Future[bytes]] = {}
        with self._disk_faults():
            self._disk = diskcache.Cache(
                str(folder), size_limit=int(size_gb * 2**30), cull_limit=10 if evict_while_open else 0
            )

    def map(
        self, items: Sequence[T], key: Callable[[T], str], compute: Callable[[list[T]], Iterable[bytes]]
    ) -> list[bytes]:
        keys = [key(item) for item in items]
        futures: dict[str, Future[bytes]] = {}
        claimed: dict[str, T] = {}
        with self._lock:
            for name, item in zip(keys, items, strict=True):
                if name not in self._in_flight:
                    self._in_flight[name] = Future()
                    claimed[name] = item
                futures[name] = self._in_flight[name]
        try:
            self._fill(claimed, futures, compute)
        except BaseException as error:
            for name in claimed:
                if not futures[name].done():
                    futures[name].set_exception(error)
            raise
        finally:
            with self._lock:
                for name in claimed:
                    del self._in_flight[name]
        return [futures[name].result() for name in keys]

    def close(self) -> None:
        """Shrink to the size bound and let go of the files."""
        with self._disk_faults():
            self._disk.cull()
            self._disk.close()

    def _fill(
        self,
        claimed: dict[str, T],
        futures: dict[str, Future[bytes]],
        compute: Callable[[list[T]], Iterable[bytes]],
    ) -> None:
        missing = {}
        with self._disk_faults():
            for name, item in claimed.items():
                if (value := self._disk.get(name, retry=True)) is None:
                    missing[name] = item
                else:
                    futures[name].set_result(value)
        if not missing:
            return
        for name, value in zip(missing, compute(list(missing.values())), strict=True):
            with self._disk_faults():
                self._disk.set(name, value, retry=True)
            futures[name].set_result(value)

    @contextmanager
    def _disk_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise InfrastructureError(
                f"The cache in {self._folder} cannot be used: {error}. Free some space, or set cache.dir."
            ) from error


class Caches:
    """The stores, each with a size bound of its own."""

    def __init__(self, settings: CacheSettings) -> None:
        root = settings.dir
        # The first reply to a call is the record, so a run never evicts replies under itself.
        self.replies = DiskStore(root / "replies", settings.replies_gb, evict_while_open=False)
        self.frames = DiskStore(root / "frames", settings.frames_gb)
        self.features = DiskStore(root / "features", settings.features_gb)
        # Apart from the features, which for a large model would soon push out a whole pool's vectors.
        self.signals = DiskStore(root / "signals", settings.signals_gb)

    def close(self) -> None:
        for store in (self.replies, self.frames, self.features, self.signals):
            store.close()
