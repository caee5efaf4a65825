"""Where the rows of a picture's tokens come from, so that a picture is encoded once."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Protocol

import safetensors.torch
from cachetools import LRUCache
from torch import Tensor

from harness.cache import Store
from harness.errors import InfrastructureError
from harness.models.local.vlm import CLOSED, VLM
from harness.models.weights import on_model_thread
from harness.video.picture import Picture

Material = Mapping[str, Any]  # by a picture's digest, what its rows are made from

_PREPARING = ThreadPoolExecutor(4, "pixels")
_PREPARED_PICTURES = 512  # 350 MB at 230,400 pixels


class Features(Protocol):
    def gather(self, pictures: Sequence[Picture]) -> Material:
        """The part of the work that the caller's own thread can wait for."""

    def rows(self, material: Material) -> Mapping[str, Tensor]:
        """The rest, on the thread that runs the model."""

    def drop(self) -> None:
        """Give back the model's memory."""


class StoredFeatures:
    """For a CPU, where reading features from the disk is a thousand times faster than encoding."""

    def __init__(self, vlm: VLM, store: Store, identity: str) -> None:
        self._vlm = vlm
        self._store = store
        self._identity = identity

    def gather(self, pictures: Sequence[Picture]) -> Material:
        blobs = self._store.map(pictures, lambda picture: self._identity + picture.digest, self._encode)
        return {picture.digest: blob for picture, blob in zip(pictures, blobs, strict=True)}

    def rows(self, material: Material) -> Mapping[str, Tensor]:
        return {digest: safetensors.torch.load(blob)["features"] for digest, blob in material.items()}

    def drop(self) -> None:
        pass

    def _encode(self, pictures: list[Picture]) -> Iterator[bytes]:
        # One picture already fills the cores: a batch, or other threads, would only cost memory.
        for picture in pictures:
            rows = on_model_thread(self._encode_one, picture)
            yield safetensors.torch.save({"features": rows.cpu().contiguous()})

    def _encode_one(self, picture: Picture) -> Tensor:
        if self._vlm.closed:
            raise InfrastructureError(CLOSED)
        return self._vlm.encode([self._vlm.prepare(picture)])[0]


class DeviceFeatures:
    """For a GPU, which encodes a picture faster than its features come from the disk.

    A picture is encoded only when a pass reads its tokens, so never under a cached prefix.
    """

    def __init__(self, vlm: VLM, size_bytes: int) -> None:
        self._vlm = vlm
        self._prepare = lru_cache(_PREPARED_PICTURES)(lambda picture: _PREPARING.submit(vlm.prepare, picture))
        self._kept: LRUCache[str, Tensor] = LRUCache(size_bytes, _bytes_of)

    def gather(self, pictures: Sequence[Picture]) -> Material:
        futures = {picture.digest: self._prepare(picture) for picture in pictures}
        return {digest: future.result() for digest, future in futures.items()}

    def rows(self, material: Material) -> Mapping[str, Tensor]:
        found = {digest: self._kept[digest] for digest in material if digest in self._kept}
        if new := [digest for digest in material if digest not in found]:
            for digest, rows in zip(new, self._vlm.encode([material[one] for one in new]), strict=True):
                found[digest] = rows
                if rows.nbytes <= self._kept.maxsize:
                    self._kept[digest] = rows.clone()  # a view would keep its whole batch alive
        return found

    def drop(self) -> None:
        self._kept = LRUCache(self._kept.maxsize * 0.75, _bytes_of)


def _bytes_of(rows: Tensor) -> int:
    return rows.nbytes
