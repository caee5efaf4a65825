"""One question's calls to the executor, within the budgets for calls and frames."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np

from harness.models.executor import CachedExecutor, Reply, Request
from harness.primitives.records import View
from harness.sandbox.host import BadCallError
from harness.settings import HarnessSettings
from harness.usage import Exchange, Tokens, Usage
from harness.video.clip import Clip
from harness.video.picture import Picture

T = TypeVar("T")


class ExecutorCalls:
    def __init__(
        self,
        executor: CachedExecutor,
        limits: HarnessSettings,
        max_frames: int | None,
        clip: Clip,
        usage: Usage,
    ) -> None:
        self._executor = executor
        self._limits = limits
        self._max_frames = max_frames
        self._clip = clip
        self._usage = usage
        self._views: list[tuple[str, Picture]] = []
        self.exchanges: list[Exchange] = []
        self.tokens: Tokens | None = Tokens()  # None once a reply has come without them
        self.held_back: Counter[tuple[str, str]] = Counter()  # calls, by a budget and what it did to them
        self.blind = self.keep_pictures = False

    def keep(self, picture: Picture, *frames: int) -> View:
        """A new view, which shows these frames."""
        self._views.append((time_label(self._clip, *frames), picture))
        return View(len(self._views) - 1)

    def call(
        self, frames: Sequence[int | View], prompt: str, max_tokens: int, max_pixels: int | None
    ) -> Reply | None:
        """None if the budget is spent. Frames beyond what is left of it are thinned out."""
        usage, room, budget = self._usage, self._limits.call_frames, "harness.call_frames"
        if self._max_frames is not None and (left := self._max_frames - int(usage.frames)) < room:
            room, budget = left, "search.max_frames"
        if usage.calls >= self._limits.calls or (frames and room == 0):
            self.held_back["harness.calls" if usage.calls >= self._limits.calls else budget, "emptied"] += 1
            return None
        if len(frames) > room:
            self.held_back[budget, "thinned out"] += 1
        shown = self._show([] if self.blind else thin(frames, room), max_pixels or self._limits.max_pixels)
        usage.frames += len(shown)
        usage.calls += 1
        (reply,) = self._executor.complete([Request(shown, prompt, max_tokens)])
        self._count(reply)
        jpegs = tuple(picture.jpeg for _, picture in shown if self.keep_pictures)
        self.exchanges.append(Exchange([label for label, _ in shown], prompt, reply.text, jpegs))
        return reply

    def _count(self, reply: Reply) -> None:
        before, read = self.tokens, reply.tokens.get("prompt_tokens")
        written = reply.tokens.get("output_tokens", 0)
        self.tokens = Tokens(before.input + read, before.output + written) if before and read else None

    def _show(self, frames: Sequence[int | View], max_pixels: int) -> tuple[tuple[str, Picture], ...]:
        if any(isinstance(frame, View) and frame.number not in range(len(self._views)) for frame in frames):
            raise BadCallError("a View must come from ctx")
        decoded = iter(self._clip.pictures([frame for frame in frames if isinstance(frame, int)], max_pixels))
        return tuple(
            self._views[frame.number]
            if isinstance(frame, View)
            else (time_label(self._clip, frame), next(decoded))
            for frame in frames
        )


def time_label(clip: Clip, *frames: int) -> str:
    return _label(*map(clip.time_of, frames))


@lru_cache(2**16)
def _label(*seconds: float) -> str:
    return "<" + ", ".join(f"{second:.1f}" for second in seconds) + " seconds>"


def thin(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    if len(items) <= count:
        return list(items)
    return [items[round(position)] for position in np.linspace(0, len(items) - 1, count)]
