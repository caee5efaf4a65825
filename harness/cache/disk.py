"""A folder of values that several processes may share, and in which damage reads as absence."""

import errno
import logging
import os
import re
import shutil
import sqlite3
import stat
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import diskcache
from filelock import FileLock

from harness.errors import InfrastructureError

T = TypeVar("T")

logger = logging.getLogger(__name__)

# What SQLite says of a file whose content is wrong, as opposed to a disk that is full or locked.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)

_KEYS_PER_QUERY = 500
_VALUE_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{28}\.val")


class _Bytes(diskcache.Disk):  # type: ignore[misc]
    """Rows may have been written by anybody, so none is unpickled, and none names a file elsewhere."""

    def get(self, key: object, raw: bool) -> object:
        return key

    def fetch(self, mode: int, filename: object, value: object, read: bool) -> object:
        if mode == diskcache.core.MODE_RAW:
            return value
        if mode == diskcache.core.MODE_BINARY and self._is_inside(filename):
            # Another process may have evicted it since.
            with suppress(OSError), open(f"{self._directory}/{filename}", "rb", buffering=0) as file:  # noqa: PTH123
                return file.readall()
        return None

    def remove(self, file_path: object) -> None:
        if self._is_inside(file_path):
            super().remove(file_path)

    def _is_inside(self, name: object) -> bool:
        if not (isinstance(name, str) and _VALUE_FILE.fullmatch(name)):
            return False
        parts = {name[:2]: stat.S_ISDIR, name[:5]: stat.S_ISDIR, name: stat.S_ISREG}  # so none is a link
        try:
            return all(
                is_kind(os.lstat(f"{self._directory}/{one}").st_mode) for one, is_kind in parts.items()
            )
        except OSError:
            return False


class BytesCache(diskcache.Cache):  # type: ignore[misc]
    """Takes no setting from its database. The library would make each an attribute, even its folder."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self._ours = diskcache.DEFAULT_SETTINGS | settings
        super().__init__(str(folder), disk=_Bytes, **self._ours)

    def reset(self, key: str, value: object = diskcache.ENOVAL, update: bool = True) -> Any:
        if key in self._ours:
            return super().reset(key, self._ours[key], update)
        return super().reset(key, value, update) if key in diskcache.core.METADATA else None

    def get_many(self, keys: Sequence[str]) -> list[tuple[object, object, object]]:
        """The key, value and tag of each row that is there. Every query lets other threads cut in."""
        select = "SELECT key, tag, mode, filename, value FROM Cache WHERE raw = 1 AND key IN ({})"
        rows = []
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            rows += self._sql(select.format(",".join("?" * len(some))), some).fetchall()
        return [(key, self._disk.fetch(*place, False), tag) for key, tag, *place in rows]


class Disk:
    """Each value is stored with a checksum of itself and its key. Thread-safe."""

    def __init__(self, folder: Path, size_gb: float, evict_while_open: bool) -> None:
        self._folder = folder
        self._settings = {
            "size_limit": int(size_gb * 2**30),
            "cull_limit": 10 if evict_while_open else 0,
            "sqlite_cache_size": 64,  # pages, for each thread
            "sqlite_mmap_size": 0,  # reading a mapped file that was cut short would kill the process
        }
        # Writers that meet inside SQLite sleep for up to 100 ms at a time.
        self._writing = threading.Lock()
        self._opening = FileLock(folder.with_name(f"{folder.name}.lock"))
        self._cache: diskcache.Cache | None = None
        self._inode: int | None = None
        self._use(len)

    def read(self, key: str) -> bytes | None:
        """None if it is absent or damaged."""
        return self.read_many([key]).get(key)

    def read_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        """Without those that are absent or damaged."""
        return {
            key: value
            for key, value, checksum in self._use(lambda cache: cache.get_many(keys))
            if isinstance(key, str) and isinstance(value, bytes) and checksum == _checksum(key, value)
        }

    def add(self, key: str, value: bytes) -> bytes:
        """Store the value and return it; if another process was first, return that one's."""
        checksum = _checksum(key, value)
        with self._writing:
            if self._use(lambda cache: cache.add(key, value, tag=checksum, retry=True)):
                return value
            if (first := self.read(key)) is not None:
                return first
            self._use(lambda cache: cache.set(key, value, tag=checksum, retry=True))
            return value

    def close(self) -> None:
        """Shrink to the size bound and let go of the files."""
        self._use(lambda cache: (cache.cull(retry=True), cache.close()))

    def _use(self, action: Callable[[diskcache.Cache], T]) -> T:
        """The action must be the library's alone: an error in it counts as damage, and empties the store."""
        try:
            cache = self._cache
            try:
                return action(self._open() if cache is None else cache)
            except Exception as error:
                if not (_is_damage(error) or self._is_replaced(cache)):
                    raise
                self._discard(cache, error)
                return action(self._open())
        except (OSError, sqlite3.Error) as error:
            is_full = getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT) or (
                isinstance(error, sqlite3.Error) and os.access(self._folder, os.W_OK)
            )
            fix = (
                "Free some space, or set cache.dir" if is_full else "Set cache.dir to a folder you can write"
            )
            raise InfrastructureError(
                f"The cache in {self._folder} cannot be used: {error}. {fix}."
            ) from error

    def _open(self) -> diskcache.Cache:
        with self._opening:
            if self._cache is None:
                try:
                    self._cache = BytesCache(self._folder, **self._settings)
                finally:
                    self._inode = self._current_inode()
            return self._cache

    def _is_replaced(self, cache: diskcache.Cache | None) -> bool:
        """Files that another thread or process has discarded meanwhile can fail in any way."""
        with self._opening:
            return cache is not None and (self._cache is not cache or self._inode != self._current_inode())

    def _discard(self, damaged: diskcache.Cache | None, error: Exception) -> None:
        with self._opening:
            if self._cache is not damaged:  # another thread has done it
                return
            self._cache = None
            if self._inode == self._current_inode():  # or else another process has
                logger.warning("The cache in %s is damaged (%s), so it starts afresh.", self._folder, error)
                shutil.rmtree(self._folder, ignore_errors=True)

    def _current_inode(self) -> int | None:
        database = self._folder / diskcache.core.DBNAME
        return database.stat().st_ino if database.exists() else None


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))


def _is_damage(error: Exception) -> bool:
    """A row that SQLite reads without complaint can still trip the library, in any way."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE
    return not isinstance(error, OSError | MemoryError)
