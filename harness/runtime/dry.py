"""A dry run: the real primitives and counters on a made-up clip and stub models, to learn what code costs."""

import json
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness.cache import Store
from harness.context import Context, Kind
from harness.models.detector import Found
from harness.models.executor import CachedExecutor, Reply, Request
from harness.runtime.primitives import Session
from harness.runtime.services import Services
from harness.sandbox.child import load
from harness.sandbox.wire import encode
from harness.settings import HarnessSettings
from harness.usage import Usage
from harness.video.clip import Clip, Vectors, Video
from harness.video.index import VideoIndex
from harness.video.picture import Picture
from harness.video.pixels import thumbnails

_SHOT_S = 5
_REPLIES: dict[Kind, str] = {"choice": "A", "open": "a red car", "grounding": "[10, 25]"}


@dataclass(frozen=True)
class ClipShape:
    """The length and frame rate of the made-up clip. A search takes those of its median validation clip."""

    duration_s: float = 300
    fps: float = 1


_LONG = ClipShape()


def stub_session(
    limits: HarnessSettings, *, confidence: float = 0.6, kind: Kind = "choice", clip: ClipShape = _LONG
) -> Session:
    """One made-up question, on which the model gives its first option that probability."""
    models = _StubModels(confidence, _REPLIES[kind])
    services = Services(CachedExecutor(models, Store()), models, models, Store())
    options = ["one", "two", "three", "four"] if kind == "choice" else []
    return Session(services, limits, None, _StubClip(clip), "What is there?", options, kind)


def dry_run(
    source: str, limits: HarnessSettings, confidence: float, *, kind: Kind = "choice", clip: ClipShape = _LONG
) -> Usage:
    """The cost of such a question. The source runs in this process, unconfined: it must be our own."""
    session = stub_session(limits, confidence=confidence, kind=kind, clip=clip)

    def call(name: str, **arguments: object) -> Any:
        return json.loads(encode(session.serve(name, json.loads(encode(arguments)))))

    load(source).answer(Context(call, **session.context))
    return session.usage


class _StubClip(Clip):
    """A frame a second, in shots of one colour each."""

    def __init__(self, shape: ClipShape) -> None:
        times_s = [frame / shape.fps for frame in range(max(1, round(shape.duration_s * shape.fps)))]
        index = VideoIndex(8, 8, times_s, shape.duration_s, 0, False, [], [])
        super().__init__(Video(Path(), "", index), None, Store())

    def pictures(self, frames: Sequence[int], max_pixels: int) -> list[Picture]:
        return [_card(frame // _SHOT_S) for frame in frames]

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
            return np.concatenate([_thumbnail(frame // _SHOT_S) for frame in frames])
        return to_vectors(self.pictures(frames, max_pixels))


@cache
def _thumbnail(shot: int) -> Vectors:
    return thumbnails([_card(shot)])


@cache
def _card(shot: int) -> Picture:
    return Picture.of(Image.new("RGB", (8, 8), random.Random(shot).randrange(2**24)))


class _StubModels:
    """An executor, a retriever and a detector."""

    identity = "stub"

    def __init__(self, confidence: float, text: str) -> None:
        self._text = text
        self._letters = {"A": confidence, **dict.fromkeys("BCD", (1 - confidence) / 3)}
        self._rng = np.random.default_rng(0)

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        return [Reply(self._text, self._letters) for _ in requests]

    def embed_pictures(self, pictures: Sequence[object]) -> Vectors:
        return self._rng.standard_normal((len(pictures), 4), np.float32)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        return self.embed_pictures(texts)

    def detect(self, pictures: Sequence[Picture], labels: Sequence[str]) -> list[list[Found]]:
        return [[Found(labels[0], 0.9, (0.2, 0.2, 0.6, 0.6))] for _ in pictures]

    def check(self) -> None:
        """A stub is always there."""

    def close(self) -> None:
        """A stub holds nothing."""
