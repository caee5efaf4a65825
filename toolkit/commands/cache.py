"""`cache`: what the caches hold, and pruning them."""

import math
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import diskcache

from harness.cache.disk import BytesCache
from harness.errors import InfrastructureError, InputError
from toolkit.config.loading import ConfigSource, Overrides, load_config

_STORES = ("replies", "frames", "features", "signals")
# Each entry of ours is tagged with its checksum.
_CONTENT = (
    """SELECT count(*), total(size) + total(length(value)), total(typeof(tag) != 'integer') FROM Cache"""
)


@dataclass(frozen=True)
class StoreSize:
    name: str
    entries: int
    gb: float
    bound_gb: float
    pruned: int  # entries


@dataclass(frozen=True)
class CacheResult:
    dir: str
    stores: list[StoreSize]  # those that exist and are ours


def cache(
    config: ConfigSource = "default",
    overrides: Overrides = (),
    *,
    prune: bool = False,
    keep_gb: float = 0,
    replies: bool = False,
) -> CacheResult:
    """Size the stores in `cache.dir`. `prune` first drops each one's oldest entries, down to `keep_gb`.

    The model's replies were paid for and are the record of a search, so they go only with `replies`.
    Only entries are deleted, never a file that a store does not list.
    """
    if not (math.isfinite(keep_gb) and keep_gb >= 0):
        raise InputError(f"--keep-gb is {keep_gb}. Give 0 or more.")
    if (keep_gb or replies) and not prune:
        raise InputError("--keep-gb and --replies say how to prune. Add --prune.")
    settings, stores = load_config(config, overrides).cache, []
    for name in _STORES:
        if _content(folder := settings.dir / name):
            pruned = _prune(folder, keep_gb) if prune and (replies or name != "replies") else 0
            entries, size = _content(folder) or (0, 0)
            stores.append(StoreSize(name, entries, size / 2**30, getattr(settings, f"{name}_gb"), pruned))
    return CacheResult(str(settings.dir), stores)


def _content(folder: Path) -> tuple[int, float] | None:
    """Entries and bytes, read without writing; None if the folder holds no sound store of ours."""
    database = (folder / diskcache.core.DBNAME).absolute()
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            entries, size, foreign = connection.execute(_CONTENT).fetchone()
    except sqlite3.Error:
        return None
    # A store of ours may also hold untagged entries, from a release that wrote no checksums.
    return None if 0 < foreign == entries else (entries, size)


def _prune(folder: Path, keep_gb: float) -> int:
    try:
        with BytesCache(folder) as store:
            store.size_limit = int(keep_gb * 2**30)  # not for a search that shares it
            return int(store.cull(retry=True))
    except (sqlite3.Error, TypeError) as error:  # the second is for a setting that the library does not know
        raise InfrastructureError(f"The cache in {folder} cannot be pruned: {error}.") from None
