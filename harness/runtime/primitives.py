"""The host's side of `ctx` for one question. `harness.context` documents each primitive."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, PositiveInt, ValidationError, validate_call

from harness.context import Box, View, letters, standard_prompt
from harness.models.executor import Reply
from harness.replies import read_choice
from harness.runtime.dialogue import Dialogue, thin
from harness.runtime.services import Services
from harness.sandbox.host import BadCallError
from harness.settings import MIN_PIXELS, HarnessSettings
from harness.spans import Span, read_span, span_text
from harness.usage import Usage
from harness.video import pixels
from harness.video.clip import Clip, Vectors
from harness.video.picture import Picture

F = TypeVar("F", bound=Callable[..., Any])

Indices = Annotated[list[int], Field(max_length=16_384)]
Count = Annotated[int, Field(ge=0, le=16_384)]
Tokens = Annotated[int, Field(ge=1, le=4096)]
Pixels = Annotated[int, Field(ge=MIN_PIXELS, le=10**9)]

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
        self._clip = clip
        self._question = question
        self._options = list(options)
        self._notes: list[str] = []
        self._small: dict[int, Vectors] = {}
        self.usage = Usage()
        self.dialogue = Dialogue(services.executor, limits, max_frames, clip, self.usage)
        self.probabilities: dict[str, float] = {}  # of the last choice among the question's own options
        self.unreadable = False  # whether the last reply that should have given an answer gave none

    @cached_property
    def _pool(self) -> list[int]:
        return self._clip.pool(self._limits.pool_fps, self._limits.pool_frames)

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
        pictures = self._clip.pictures(frames, max_pixels or self._limits.max_pixels)
        return list(map(self.dialogue.keep, pictures, frames))

    @primitive
    def choose(
        self,
        frames: list[int | View] | None,
        prompt: str | None,
        options: Annotated[list[str], Field(min_length=1, max_length=26)] | None,
        role: str | None,
        n_frames: Count | None,
        max_pixels: Pixels | None,
        max_tokens: Tokens | None,
    ) -> dict[str, float]:
        options = options or self._options
        if prompt is None:
            prompt = standard_prompt(self._question, options, self._clip.duration_s)
        shown = self._select(frames, n_frames, self._limits.frames)
        reply = self.dialogue.call(shown, prompt, max_tokens or self._limits.answer_tokens, max_pixels, role)
        if reply is None or not (choice := self._read(reply.text, options)):
            return {}
        known = _probabilities(reply, choice, len(options)) if options else {}
        self.probabilities = known if options == self._options else {}
        return known or {**dict.fromkeys(letters(len(options)), 0.0), choice: 1.0}

    @primitive
    def read_choice(self, reply: str) -> str:
        return self._read(reply, self._options)

    @primitive
    def read_span(self, reply: str) -> Span | None:
        return read_span(reply, self._clip.duration_s)

    @primitive
    def ask(
        self,
        prompt: str,
        frames: list[int | View] | None,
        role: str | None,
        n_frames: Count | None,
        max_pixels: Pixels | None,
        max_tokens: Tokens | None,
    ) -> str:
        shown = self._select(frames, n_frames, 0)
        reply = self.dialogue.call(shown, prompt, max_tokens or self._limits.note_tokens, max_pixels, role)
        return reply.text if reply else ""

    @primitive
    def detect(
        self, frames: Indices, labels: Annotated[list[str], Field(max_length=64)], threshold: float
    ) -> list[tuple[int, str, float, Box]]:
        if not (frames and labels and self._spend_tool_call()):
            return []
        frames = thin(sorted(set(map(self._clip.clamp, frames))), self._limits.call_frames)
        self.usage.perceive += len(frames)
        found = self._services.detector.detect(self._clip.pictures(frames, self._limits.max_pixels), labels)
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

    def _select(
        self, frames: list[int | View] | None, count: int | None, default: int
    ) -> Sequence[int | View]:
        if frames is None:
            return self._clip.uniform(default if count is None else count)
        return frames if count is None else thin(frames, count)

    def _read(self, reply: str, options: Sequence[str]) -> str:
        answer = read_answer(reply, options, self._clip.duration_s)
        self.unreadable = answer is None
        return span_text(answer) if isinstance(answer, tuple) else answer or ""

    def _match(self, query: str) -> dict[int, float]:
        if not self._spend_tool_call():
            return {}
        pool, retriever = self.pool_indices(), self._services.retriever
        vectors = self._describe(pool, retriever.identity, retriever.embed_pictures)
        # Rounding lets identical pictures tie exactly, so that the earlier one wins.
        scores = (vectors.astype(float) @ retriever.embed_texts([query])[0]).round(9)
        return dict(zip(pool, scores.tolist(), strict=True))

    def _thumbnails(self, frames: list[int]) -> Vectors | None:
        if not (frames and self._spend_tool_call()):
            return None
        self.usage.analyze += 1
        if frames == self.pool_indices():
            return self._describe(frames, "thumbnails", pixels.thumbnails)
        # Any other list is new each time, so its frames are cached one by one.
        new = sorted(set(frames) - set(self._small))
        blobs = self._services.signals.map(
            self._clip.pictures(new, self._limits.max_pixels),
            lambda picture: f"thumbnail/{picture.digest}",
            lambda pictures: (pixels.thumbnails([picture]).tobytes() for picture in pictures),
        )
        self._small |= {
            frame: np.frombuffer(blob, np.float32) for frame, blob in zip(new, blobs, strict=True)
        }
        return np.stack([self._small[frame] for frame in frames])

    def _describe(
        self, frames: list[int], name: str, to_vectors: Callable[[list[Picture]], Vectors]
    ) -> Vectors:
        return self._clip.describe(frames, self._limits.max_pixels, self._services.signals, name, to_vectors)

    def _spend_tool_call(self) -> bool:
        allowed = self.usage.tool_calls < self._limits.tool_calls
        self.usage.tool_calls += allowed
        return allowed

    def _spend_render(self) -> bool:
        allowed = self.usage.render < self._limits.renders and self._spend_tool_call()
        self.usage.render += allowed
        return allowed


def read_answer(reply: str, options: Sequence[str], duration_s: float) -> str | Span | None:
    """An option's letter or, where there are no options, a span."""
    return read_choice(reply, options) if options else read_span(reply, duration_s)


def _probabilities(reply: Reply, choice: str, n_options: int) -> dict[str, float]:
    """The options' probabilities, if the letter that they were read at is the one the reply settles on."""
    raw = {letter: reply.letters.get(letter, 0.0) for letter in letters(n_options)}
    if raw[choice] == 0 or max(raw, key=raw.__getitem__) != choice:
        return {}
    return {letter: share / sum(raw.values()) for letter, share in raw.items()}
