"""A dry run: the real primitives and counters on a made-up clip and stub models, to learn what code costs."""

import json
import random
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from PIL import Image

from harness.answers.prompts import Kind
from harness.cache import Store
from harness.context import Context
from harness.models.executor import CachedExecutor, Reply, StubExecutor
from harness.runtime.services import Services
from harness.runtime.session import Session
from harness.sandbox.child import load
from harness.sandbox.wire import encode
from harness.settings import ROLES, HarnessSettings
from harness.usage import Usage
from harness.video.clip import Clip, Vectors, Video
from harness.video.index import VideoIndex
from harness.video.picture import Picture
from harness.video.pixels import thumbnails

_SHOT_S = 5
_STUBS = {name: resolve_name(role.stub) for name, role in ROLES.items()}


@dataclass(frozen=True)
class ClipShape:
    """The length and frame rate of the made-up clip. A search takes those of its median validation clip."""

    duration_s: float = 300
    fps: float = 1


_LONG = ClipShape()


def stub_session(
    limits: HarnessSettings, *, confidence: float | None = 0.6, kind: Kind = "choice", clip: ClipShape = _LONG
) -> Session:
    """One made-up question, on which the model gives its first option that probability.

    With no `confidence` it gives no probabilities, as some executors do not.
    """
    span = f"[{clip.duration_s / 30:f}, {clip.duration_s / 12:f}]"
    letters = {} if confidence is None else {"A": confidence, **dict.fromkeys("BCD", (1 - confidence) / 3)}
    reply = Reply({"choice": "A", "open": "a red car", "grounding": span}[kind], letters)
    models = {name: stub() for name, stub in _STUBS.items()}
    services = Services(models | {"executor": CachedExecutor(StubExecutor(reply), Store())}, Store())
    options = ["one", "two", "three", "four"] if kind == "choice" else []
    return Session(services, limits, None, _clip_of(clip), "What is there?", options, kind)


def dry_run(
    source: str,
    limits: HarnessSettings,
    confidence: float | None,
    *,
    kind: Kind = "choice",
    clip: ClipShape = _LONG,
) -> Usage:
    """The cost of such a question. The source runs in this process, unconfined: it must be our own."""
    session = stub_session(limits, confidence=confidence, kind=kind, clip=clip)
    load(source).answer(unconfined_context(session))
    return session.usage


def unconfined_context(session: Session) -> Context:
    """A `ctx` for code in this process. Values cross as JSON, as they do from the sandbox."""

    def call(name: str, **arguments: object) -> Any:
        return json.loads(encode(session.serve(name, json.loads(encode(arguments)))))

    return Context(call, **session.context)


class _StubClip(Clip):
    """Evenly timed frames, in shots of one colour each."""

    def __init__(self, shape: ClipShape) -> None:
        n_frames = max(1, round(shape.duration_s * shape.fps))
        times_s = array("d", (np.arange(n_frames) / shape.fps).tobytes())
        index = VideoIndex(8, 8, times_s, shape.duration_s, 0, False, [], [])
        super().__init__(Video(Path(), "", index), None, Store())
        self._pools = cache(super().pool)
        self._shot_of = cache(lambda frame: int(self.time_of(frame) // _SHOT_S))

    def pool(self, fps: float, max_frames: int) -> list[int]:
        return list(self._pools(fps, max_frames))

    def pictures(self, frames: Sequence[int], max_pixels: int) -> list[Picture]:
        return [_card(self._shot_of(frame)) for frame in frames]

    def describe(
        self,
        frames: Sequence[int],
        max_pixels: int,
        store: Store,
        name: str,
        to_vectors: Callable[[list[Picture]], Vectors],
    ) -> Vectors:
        """A search makes thousands of dry runs, and the thumbnails would be most of their time."""
        if to_vectors is thumbnails:
            return np.concatenate([_thumbnail(self._shot_of(frame)) for frame in frames])
        return to_vectors(self.pictures(frames, max_pixels))


_clip_of = lru_cache(maxsize=4)(_StubClip)


@cache
def _thumbnail(shot: int) -> Vectors:
    return thumbnails([_card(shot)])


@cache
def _card(shot: int) -> Picture:
    return Picture.of(Image.new("RGB", (8, 8), random.Random(shot).randrange(2**24)))
