"""The host's side of `ctx` for one question. `harness.context` documents each primitive."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, PositiveInt, ValidationError, validate_call

from harness.context import Box, View, letters, mc_prompt
from harness.models.executor import Reply, Request
from harness.replies import read_choice
from harness.runtime.services import Services
from harness.sandbox.host import BadCallError
from harness.settings import MIN_PIXELS, HarnessSettings
from harness.usage import Usage
from harness.video import pixels
from harness.video.clip import Clip, Vectors
from harness.video.picture import Picture

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

Indices = Annotated[list[int], Field(max_length=16_384)]
Tokens = Annotated[int, Field(ge=1, le=4096)]
Pixels = Annotated[int, Field(ge=MIN_PIXELS)]

_FULL_SIZE = 3840 * 2160
_MONTAGE_TILES = 64
_PRIMITIVES: dict[str, Callable[..., Any]] = {}


def primitive(method: F) -> F:
    """Let harness code call a method, with its arguments checked against the annotations."""
    _PRIMITIVES[method.__name__] = validate_call(config=ConfigDict(allow_inf_nan=False))(method)
    return method


class Session:
    """Serves one question's calls, within its budgets, and counts what they cost."""

    def __init__(
        self,
        services: Services,
        limits: HarnessSettings,
        max_frames: int | None,
        clip: Clip,
        question: str,
        options: Sequence[str],
    ) -> None:
        self.context: dict[str, Any] = {
            "question": question,
            "options": list(options),
            "n_frames": clip.n_frames,
            "duration": clip.duration_s,
        }
        self._services = services
        self._limits = limits
        self._max_frames = max_frames
        self._clip = clip
        self._question = question
        self._options = list(options)
        self._views: list[tuple[str, Picture]] = []
        self._notes: list[str] = []
        self.usage = Usage()
        self.probabilities: dict[str, float] = {}  # of the last choice among the question's own options
        self.unreadable = False  # whether the last request for a choice got a reply that names none

    def serve(self, name: str, arguments: dict[str, Any]) -> object:
        if name not in _PRIMITIVES:
            raise BadCallError("no such primitive")
        try:
            return _PRIMITIVES[name](self, **arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadCallError(f"argument {first['loc'][0]!r}: {first['msg']}") from None

    @primitive
    def time_of(self, frame: int) -> float:
        return self._clip.time_of(frame)

    @primitive
    def index_at(self, second: float) -> int:
        return self._clip.index_at(second)

    @primitive
    def uniform_indices(self, count: Annotated[int, Field(le=16_384)]) -> list[int]:
        return self._clip.uniform(count)

    @primitive
    def pool_indices(self) -> list[int]:
        return self._clip.pool(self._limits.pool_fps, self._limits.pool_frames)

    @primitive
    def retrieve(self, query: str, count: int) -> list[int]:
        if count < 1 or not self._spend_tool_call():
            return []
        pool, retriever = self.pool_indices(), self._services.retriever
        vectors = self._describe(pool, retriever.identity, retriever.embed_pictures)
        # Rounding lets identical pictures tie exactly, so that the earlier one wins.
        scores = (vectors.astype(float) @ retriever.embed_texts([query])[0]).round(9)
        best = [pool[position] for position in np.argsort(-scores, kind="stable")[:count]]
        self.usage.retrieve += len(best)
        return best

    @primitive
    def choose(
        self,
        frames: list[int | View],
        prompt: str | None,
        options: Annotated[list[str], Field(min_length=1, max_length=26)] | None,
        role: str | None,
        max_tokens: Tokens | None,
        max_pixels: Pixels | None,
    ) -> dict[str, float]:
        options = options or self._options
        prompt = mc_prompt(self._question, options) if prompt is None else prompt
        reply = self._call_executor(
            frames, prompt, max_tokens or self._limits.answer_tokens, max_pixels, role
        )
        if reply is None:
            return {}
        choice = read_choice(reply.text, options)
        self.unreadable = choice is None
        if choice is None:
            return {}
        known = _probabilities(reply, choice, len(options))
        self.probabilities = known if options == self._options else {}
        return known or {letter: float(letter == choice) for letter in letters(len(options))}

    @primitive
    def read_choice(self, reply: str) -> str:
        choice = read_choice(reply, self._options)
        self.unreadable = choice is None
        return choice or ""

    @primitive
    def ask(
        self,
        prompt: str,
        frames: list[int | View],
        max_tokens: Tokens | None,
        max_pixels: Pixels | None = None,
        role: str | None = None,
    ) -> str:
        reply = self._call_executor(frames, prompt, max_tokens or self._limits.note_tokens, max_pixels, role)
        return reply.text if reply else ""

    @primitive
    def detect(
        self, frames: Indices, labels: Annotated[list[str], Field(max_length=64)], threshold: float
    ) -> list[tuple[int, str, float, Box]]:
        if not (frames and labels and self._spend_tool_call()):
            return []
        frames = _thin(sorted(set(map(self._clip.clamp, frames))), self._limits.call_frames)
        self.usage.perceive += len(frames)
        found = self._services.detector.detect(self._clip.pictures(frames, self._limits.max_pixels), labels)
        rows = [(frame, *thing) for frame, things in zip(frames, found, strict=True) for thing in things]
        return sorted((row for row in rows if row[2] >= threshold), key=lambda row: -row[2])[:1000]

    @primitive
    def crop(self, frame: int, box: Box) -> int | None:
        if not self._spend_render():
            return None
        (whole,) = self._clip.pictures([frame], _FULL_SIZE)
        return self._keep(self._label(frame), pixels.crop(whole, box, self._limits.max_pixels))

    @primitive
    def zoom(
        self, frame: int, factor: Annotated[float, Field(ge=1)], center: tuple[float, float]
    ) -> int | None:
        return self.crop(frame, pixels.zoom_box(factor, center))

    @primitive
    def montage(self, frames: Indices, columns: PositiveInt | None) -> int | None:
        if not (frames and self._spend_render()):
            return None
        frames = _thin(frames, _MONTAGE_TILES)
        tiles = self._clip.pictures(frames, self._limits.max_pixels)
        return self._keep(self._label(*frames), pixels.montage(tiles, columns, self._limits.max_pixels))

    @primitive
    def shots(self, threshold: float) -> list[list[int]]:
        pool = self.pool_indices()
        shots: list[list[int]] = []
        for frame, change in zip(pool, self.motion(pool), strict=False):
            if not shots or change > threshold:
                shots.append([])
            shots[-1].append(frame)
        return shots

    @primitive
    def motion(self, frames: Indices) -> list[float]:
        small = self._thumbnails(frames)
        return [] if small is None else [0.0, *pixels.change(small[:-1], small[1:])]

    @primitive
    def similarity(self, frame: int, others: Indices) -> list[float]:
        small = self._thumbnails([*others, frame])
        return [] if small is None else [1 - change for change in pixels.change(small[-1], small[:-1])]

    @primitive
    def note(self, text: str) -> None:
        if kept := text.strip()[: self._limits.memory_chars - int(self.usage.memory_chars)]:
            self._notes.append(kept)
            self.usage.memory += 1
            self.usage.memory_chars += len(kept)

    @primitive
    def digest(self) -> str:
        return "\n".join(self._notes)

    def _call_executor(
        self,
        frames: list[int | View],
        prompt: str,
        max_tokens: int,
        max_pixels: int | None,
        role: str | None,
    ) -> Reply | None:
        room = self._limits.call_frames
        if self._max_frames is not None:
            room = min(room, self._max_frames - int(self.usage.frames))
        if self.usage.calls >= self._limits.calls or (frames and room == 0):
            return None
        shown = self._show(_thin(frames, room), max_pixels or self._limits.max_pixels)
        self.usage.frames += len(shown)
        self.usage.calls += 1
        if role is not None:
            self.usage.roles += 1
            prompt = f"You are {role}.\n{prompt}"
        self.usage.multiturn = max(0, self.usage.calls - self.usage.roles - 1)
        return self._services.executor.complete([Request(shown, prompt, max_tokens)])[0]

    def _show(self, frames: list[int | View], max_pixels: int) -> tuple[tuple[str, Picture], ...]:
        if any(isinstance(frame, View) and frame.number not in range(len(self._views)) for frame in frames):
            raise BadCallError("a View must come from ctx.tools")
        decoded = iter(self._clip.pictures([frame for frame in frames if isinstance(frame, int)], max_pixels))
        return tuple(
            self._views[frame.number] if isinstance(frame, View) else (self._label(frame), next(decoded))
            for frame in frames
        )

    def _label(self, *frames: int) -> str:
        return "<" + ", ".join(f"{self._clip.time_of(frame):.1f}" for frame in frames) + " seconds>"

    def _keep(self, label: str, picture: Picture) -> int:
        self._views.append((label, picture))
        return len(self._views) - 1

    def _thumbnails(self, frames: list[int]) -> Vectors | None:
        if not (frames and self._spend_tool_call()):
            return None
        self.usage.analyze += 1
        return self._describe(frames, "thumbnails", pixels.thumbnails)

    def _describe(
        self, frames: list[int], name: str, to_vectors: Callable[[list[Picture]], Vectors]
    ) -> Vectors:
        return self._clip.describe(frames, self._limits.max_pixels, self._services.features, name, to_vectors)

    def _spend_tool_call(self) -> bool:
        allowed = self.usage.tool_calls < self._limits.tool_calls
        self.usage.tool_calls += allowed
        return allowed

    def _spend_render(self) -> bool:
        allowed = self.usage.render < self._limits.renders and self._spend_tool_call()
        self.usage.render += allowed
        return allowed


def _thin(items: list[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    if len(items) <= count:
        return items
    return [items[round(position)] for position in np.linspace(0, len(items) - 1, count)]


def _probabilities(reply: Reply, choice: str, n_options: int) -> dict[str, float]:
    """The options' probabilities, if the letter that they were read at is the one the reply settles on."""
    raw = {letter: reply.letters.get(letter, 0.0) for letter in letters(n_options)}
    if raw[choice] == 0 or max(raw, key=raw.__getitem__) != choice:
        return {}
    return {letter: share / sum(raw.values()) for letter, share in raw.items()}
