"""Caches on disk, keyed by content and shared across runs."""

from harness.cache.store import Caches, DiskStore, Store, content_key

__all__ = ["Caches", "DiskStore", "Store", "content_key"]
