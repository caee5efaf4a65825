"""The primitives that spend the budget of tool calls: retrieval, detection, drawing and signals."""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from harness.context import Box
from harness.models import Detector
from harness.runtime.calls import Callee, Indices, Pixels, primitive
from harness.runtime.dialogue import Dialogue, thin
from harness.runtime.services import Services
from harness.sandbox.host import HarnessError
from harness.settings import HarnessSettings
from harness.usage import Usage
from harness.video import pixels
from harness.video.clip import Clip, Vectors
from harness.video.picture import Picture

_FULL_SIZE = 3840 * 2160
_MONTAGE_TILES = 64
_READ_AT_ONCE = 256  # frames, where only their thumbnails are kept


class ToolSession(Callee):
    def __init__(
        self, services: Services, limits: HarnessSettings, max_frames: int | None, clip: Clip
    ) -> None:
        self._services = services
        self._limits = limits
        self._clip = clip
        self._small: dict[int, Vectors] = {}
        self._held_bytes = 0
        self.usage = Usage()
        self.dialogue = Dialogue(services.executor, limits, max_frames, clip, self.usage)

    @cached_property
    def _pool(self) -> list[int]:
        return self._clip.pool(self._limits.pool_fps, self._limits.pool_frames)

    @primitive
    def pool_indices(self) -> list[int]:
        return self._pool

    @primitive
    def retrieve(self, query: str, count: int) -> list[int]:
        scores = self._match(query) if count > 0 else {}
        best = sorted(scores, key=lambda frame: -scores[frame])[:count]
        self.usage.retrieve += len(best)
        return best

    @primitive
    def relevance(self, query: str) -> list[float]:
        scores = self._match(query)
        self.usage.retrieve += len(scores)
        return list(scores.values())

    @primitive
    def read_frames(self, frames: Indices, max_pixels: Pixels | None) -> list[int]:
        if not (frames and self._spend_tool_call()):
            return []
        frames = thin(frames, self._limits.call_frames)
        max_pixels = max_pixels or self._limits.max_pixels
        # Counted before they are decoded, at a byte for each pixel, which a JPEG of noise comes close to.
        width, height = self._clip.pictures(frames[:1], max_pixels)[0].image().size
        self._hold(len(frames) * width * height)
        pictures = self._clip.pictures(frames, max_pixels)
        return list(map(self.dialogue.keep, pictures, frames))

    @primitive
    def detect(
        self, frames: Indices, labels: Annotated[list[str], Field(max_length=64)], threshold: float
    ) -> list[tuple[int, str, float, Box]]:
        if not (frames and labels and self._spend_tool_call()):
            return []
        frames = thin(sorted(set(map(self._clip.clamp, frames))), self._limits.call_frames)
        self.usage.perceive += len(frames)
        detector: Detector = self._services.detector
        found = detector.detect(self._clip.pictures(frames, self._limits.max_pixels), labels)
        rows = [(frame, *thing) for frame, things in zip(frames, found, strict=True) for thing in things]
        return sorted((row for row in rows if row[2] >= threshold), key=lambda row: -row[2])[:1000]

    @primitive
    def crop(self, frame: int, box: Box) -> int | None:
        if not self._spend_render():
            return None
        (whole,) = self._clip.pictures([frame], _FULL_SIZE)
        return self.dialogue.keep(pixels.crop(whole, box, self._limits.max_pixels), frame)

    @primitive
    def zoom(
        self, frame: int, factor: Annotated[float, Field(ge=1)], center: tuple[float, float]
    ) -> int | None:
        return self.crop(frame, pixels.zoom_box(factor, center))

    @primitive
    def montage(self, frames: Indices, columns: PositiveInt | None) -> int | None:
        if not (frames and self._spend_render()):
            return None
        frames = thin(frames, _MONTAGE_TILES)
        tiles = self._clip.pictures(frames, self._limits.max_pixels)
        return self.dialogue.keep(pixels.montage(tiles, columns, self._limits.max_pixels), *frames)

    @primitive
    def shots(self, threshold: float) -> list[list[int]]:
        pool = self.pool_indices()
        shots: list[list[int]] = []
        for frame, change in zip(pool, self._motion(pool), strict=False):
            if not shots or change > threshold:
                shots.append([])
            shots[-1].append(frame)
        return shots

    @primitive
    def motion(self, frames: Indices) -> list[float]:
        return self._motion(frames)

    @primitive
    def similarity(self, frame: int, others: Indices) -> list[float]:
        small = self._thumbnails([*others, frame])
        return [] if small is None else [1 - change for change in pixels.change(small[-1], small[:-1])]

    def _motion(self, frames: list[int]) -> list[float]:
        """Unchecked, since the pool may be longer than a list that a harness may pass."""
        small = self._thumbnails(frames)
        return [] if small is None else [0.0, *pixels.change(small[:-1], small[1:])]

    def _match(self, query: str) -> dict[int, float]:
        if not self._spend_tool_call():
            return {}
        pool, retriever = self.pool_indices(), self._services.retriever
        vectors = self._describe(pool, retriever.identity, retriever.embed_pictures)
        # Rounding lets identical pictures tie exactly, so that the earlier one wins.
        scores = np.einsum("ij,j->i", vectors, retriever.embed_texts([query])[0], dtype=float).round(9)
        return dict(zip(pool, scores.tolist(), strict=True))

    def _thumbnails(self, frames: list[int]) -> Vectors | None:
        if not (frames and self._spend_tool_call()):
            return None
        self.usage.analyze += 1
        if frames == self.pool_indices():
            return self._describe(frames, "thumbnails", pixels.thumbnails)
        # Any other list is new each time, so its frames are cached one by one.
        new = sorted(set(frames) - set(self._small))
        for start in range(0, len(new), _READ_AT_ONCE):
            part = new[start : start + _READ_AT_ONCE]
            blobs = self._services.signals.map(
                self._clip.pictures(part, self._limits.max_pixels),
                lambda picture: f"thumbnail/{picture.digest}",
                lambda pictures: (pixels.thumbnails([picture]).tobytes() for picture in pictures),
            )
            self._hold(sum(map(len, blobs)))
            self._small |= {
                frame: np.frombuffer(blob, np.float32) for frame, blob in zip(part, blobs, strict=True)
            }
        return np.stack([self._small[frame] for frame in frames])

    def _describe(
        self, frames: list[int], name: str, to_vectors: Callable[[list[Picture]], Vectors]
    ) -> Vectors:
        return self._clip.describe(frames, self._limits.max_pixels, self._services.signals, name, to_vectors)

    def _hold(self, size_bytes: int) -> None:
        """The sandbox's limit does not count what this process keeps for a harness until it has answered."""
        self._held_bytes += size_bytes
        if self._held_bytes > self._limits.memory_mb * 2**20:
            raise HarnessError(f"the frames that it read take over {self._limits.memory_mb} MB")

    def _spend_tool_call(self) -> bool:
        allowed = self.usage.tool_calls < self._limits.tool_calls
        self.usage.tool_calls += allowed
        if not allowed:
            self.dialogue.held_back["harness.tool_calls", "emptied"] += 1
        return allowed

    def _spend_render(self) -> bool:
        if self.usage.render >= self._limits.renders:
            self.dialogue.held_back["harness.renders", "emptied"] += 1
            return False
        allowed = self._spend_tool_call()
        self.usage.render += allowed
        return allowed
