"""What a harness asks for, learnt by running it in the sandbox on a made-up clip with made-up replies."""

import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from harness.answers.prompts import standard_prompt
from harness.cache import Store, content_key
from harness.models.detectors.base import Found, StubDetector
from harness.models.executor import CachedExecutor, Executor, Reply, Request
from harness.models.retrievers.base import StubRetriever
from harness.runtime.dry_run import stub_session
from harness.runtime.services import Services
from harness.runtime.session import Session
from harness.sandbox.host import HarnessError, Sandbox
from harness.seeds import seed_source
from harness.usage import Usage
from harness.video.clip import Clip, Vectors
from harness.video.picture import Picture
from harness.video.pixels import thumbnails
from stages.proposers.constraints import Constraints
from toolkit.data.questions import Question
from toolkit.search.estimate.trial import TrialRates

_POOL = 512  # frames; a dry run's time grows with the pool, and its calls do not

Amounts = dict[str, float]


@dataclass
class DryAnswer:
    """Each piece of work has a key, and a cache would do work with equal keys once."""

    calls: dict[Hashable, Amounts] = field(default_factory=dict)
    prefixes: dict[Hashable, tuple[str, Amounts]] = field(default_factory=dict)  # by call, its pictures
    pictures: dict[Hashable, Amounts] = field(default_factory=dict)  # decoded, encoded or searched
    pool: set[str] = field(default_factory=set)  # what is done to the whole pool
    usage: Usage = field(default_factory=Usage)


class DryAnswers:
    """The questions are all put to one clip, which shows what the questions of a video share."""

    def __init__(
        self,
        constraints: Constraints,
        questions: Sequence[Question],
        pixels: int,
        rates: TrialRates,
        sandbox: Sandbox,
    ) -> None:
        """`pixels` are those of the videos' own frames."""
        limits = constraints.limits
        self._limits = limits.model_copy(update={"pool_frames": min(limits.pool_frames, _POOL)})
        self._max_frames = constraints.max_frames
        self._questions = questions
        self._rates = rates
        self._sandbox = sandbox
        self._stubs = stub_session(self._limits, clip=constraints.clip)
        self._clip = _CountingClip(self._stubs.clip, pixels, limits.max_pixels)
        self.of = cache(self._of)

    def _of(self, source: str, blind: bool) -> list[DryAnswer]:
        """A harness that cannot cope with the made-up clip is taken to cost what `uniform` does."""
        try:
            return self._run(source, blind)
        except HarnessError:
            return self._run(seed_source("uniform", self._limits.frames), blind)

    def _run(self, source: str, blind: bool) -> list[DryAnswer]:
        answers = []
        for number, one in enumerate(self._questions):
            self._clip.answer = answer = DryAnswer()
            standard = standard_prompt(one.text, one.options, self._clip.duration_s, one.kind)
            model = _Models(
                answer, self._rates, number, standard.splitlines()[-1], self._limits.answer_tokens
            )
            own = {"executor": CachedExecutor(model, Store()), "retriever": model, "detector": model}
            services = Services({**self._stubs.services.models, **own}, Store())
            text = f"{one.text} {number}"
            session = Session(
                services, self._limits, self._max_frames, self._clip, text, one.options, one.kind
            )
            session.calls.blind = blind
            self._sandbox.run(source, session.context, session.serve)
            answer.usage = session.usage
            answers.append(answer)
        return answers


@dataclass(frozen=True)
class _Frame(Picture):
    size: float = 1  # its pixels, as a share of the usual


class _CountingClip(Clip):
    """A dry run's clip in which every frame differs, and which notes what is read of it."""

    def __init__(self, clip: Clip, pixels: int, max_pixels: int) -> None:
        vars(self).update(vars(clip))
        self.answer = DryAnswer()
        self._clip = clip
        self._pixels = pixels
        self._usual = min(pixels, max_pixels)
        self._pooled: set[int] = set()  # decoded already, and counted with the pool
        self._frame = cache(self._make_frame)
        self._described: dict[Hashable, Vectors] = {}

    def pool(self, fps: float, max_frames: int) -> list[int]:
        return self._clip.pool(fps, max_frames)

    def pictures(self, frames: Sequence[int], max_pixels: int) -> list[Picture]:
        keys = [(self.clamp(frame), min(max_pixels, self._pixels)) for frame in frames]
        self.answer.pictures |= {key: {"decoded": 1} for key in keys if key[0] not in self._pooled}
        return [self._frame(*key) for key in keys]

    def describe(
        self,
        frames: Sequence[int],
        max_pixels: int,
        store: Store,
        name: str,
        to_vectors: Callable[[list[Picture]], Vectors],
    ) -> Vectors:
        self.answer.pool |= (
            {"pool_decoded"} if to_vectors is thumbnails else {"pool_decoded", "pool_embedded"}
        )
        self._pooled = set(frames)
        if (key := (name, tuple(frames))) not in self._described:
            self._described[key] = self._clip.describe(frames, max_pixels, store, name, to_vectors)
        return self._described[key]

    def _make_frame(self, frame: int, pixels: int) -> Picture:
        (card,) = self._clip.pictures([frame], pixels)
        return _Frame(card.jpeg + f"{frame} {pixels}".encode(), pixels / self._usual)


class _Models(StubRetriever, StubDetector, Executor):
    """Answers as the real model did on one question of the trial, and notes what it is asked."""

    identity = "stub"

    def __init__(
        self, answer: DryAnswer, rates: TrialRates, number: int, asking: str, answer_tokens: int
    ) -> None:
        super().__init__()
        self._answer = answer
        self._reply = rates.shown.replies[number % len(rates.shown.replies)]
        self._note = rates.note.replies[number % len(rates.note.replies)].text
        self._asking = asking  # the line with which a prompt asks for the answer alone
        self._answer_tokens = answer_tokens

    def complete(self, requests: Sequence[Request]) -> list[Reply]:
        return list(map(self._complete, requests))

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        rngs = (np.random.default_rng(zlib.crc32(text.encode(errors="replace"))) for text in texts)
        return np.stack([rng.standard_normal(4, np.float32) for rng in rngs])

    def detect(self, pictures: Sequence[Picture], labels: Sequence[str]) -> list[list[Found]]:
        self._answer.pictures |= {("detected", one.digest): {"detected": 1} for one in pictures}
        return super().detect(pictures, labels)

    def _complete(self, request: Request) -> Reply:
        key = content_key(prefix := request.prefix, request.prompt, request.max_tokens)
        is_note = request.max_tokens > self._answer_tokens or self._asking not in request.prompt
        shown: Amounts = {
            "shown": len(request.shown),
            "size": sum(getattr(picture, "size", 1) for _, picture in request.shown),
        }
        self._answer.prefixes[key] = prefix, {f"first_{name}": amount for name, amount in shown.items()}
        self._answer.calls[key] = shown | {
            "calls": 1,
            "chars": len(request.prompt),
            "notes": is_note,
            "note_limits": is_note * request.max_tokens,
        }
        self._answer.pictures |= {(label, one.digest): {"encoded": 1} for label, one in request.shown}
        return Reply(f"{key[:4]} {self._note}", {}) if is_note else self._reply
