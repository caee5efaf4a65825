"""A harness and a question go in; an answer and its cost come out."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from harness.answers.prompts import kind_of
from harness.answers.spans import Span
from harness.bill import CapReachedError, UnpaidError
from harness.cache import Caches, Store
from harness.errors import RequestRefusedError
from harness.runtime.answers import read_answer
from harness.runtime.memo import Memo, MemoClip
from harness.runtime.services import Models, Services, build_services
from harness.runtime.session import Session
from harness.sandbox.host import ForkLostError, RefusalError, Sandbox
from harness.settings import RuntimeSettings
from harness.usage import Exchange, Tokens, Usage
from harness.video.clip import VideoLibrary


@dataclass(frozen=True)
class Task:
    """A question without its answer."""

    video: Path
    question: str
    options: tuple[str, ...]  # none for an open question or for grounding
    end_s: float | None = None
    blind: bool = False  # the executor gets the text of each call and none of its pictures
    keep_pictures: bool = False  # in the exchanges
    is_open: bool = False  # the answer is any text or number
    start_s: float | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    prediction: str | Span | None  # a letter, an open answer or a span; None if the answer gives none
    usage: Usage
    empty: bool = False  # the harness gave no answer, and not because the model's reply was unreadable
    probabilities: dict[str, float] = field(default_factory=dict)
    exchanges: Sequence[Exchange] = ()
    unreadable: bool = False  # the model's last answer was, even if the harness then gave one of its own
    cut_off: bool = False  # that reply ran into its limit of tokens before it gave any answer
    held_back: tuple[tuple[str, str, int], ...] = ()  # a budget, what it did to calls, and to how many
    tokens: Tokens | None = None  # unknown if the executor counts none, or a reply was kept without them


class Runtime:
    """Owns the caches, the models and the sandbox. `run` may be called from many threads."""

    def __init__(
        self,
        settings: RuntimeSettings,
        max_frames: int | None = None,
        models: Models | None = None,
        wrap_replies: Callable[[Store], Store] | None = None,
    ):
        """`wrap_replies` gets the cache of the executor's replies, and gives the store to use instead."""
        self.settings = settings
        self._max_frames = max_frames
        self._models = models or Models()
        self._services: Services | None = None
        self._lock = threading.Lock()
        self._memo = Memo()
        with ExitStack() as stack:
            self._caches = Caches(settings.cache)
            stack.callback(self._caches.close)
            self._replies = wrap_replies(self._caches.replies) if wrap_replies else self._caches.replies
            self.videos = VideoLibrary(self._caches.frames, settings.video.decoder)
            self._sandbox = Sandbox(settings.harness.cpu_s, settings.harness.memory_mb)
            stack.callback(self._sandbox.close)
            self.confined = self._sandbox.confined
            self._resources = stack.pop_all()

    @property
    def services(self) -> Services:
        """The models, whose libraries are imported at first use."""
        with self._lock:
            if self._services is None:
                self._services = build_services(
                    self.settings, self._caches, self._models, self._replies, self._resources
                )
            return self._services

    def run(self, source: str, task: Task) -> Outcome:
        """Raises HarnessError where the harness is at fault, and InfrastructureError where it is not."""
        try:
            return self._run(source, task)
        except ForkLostError:  # the system may have killed it, for memory that something else took
            return self._run(source, task)

    def _run(self, source: str, task: Task) -> Outcome:
        clip = MemoClip(self.videos.clip(task.video, task.end_s, task.start_s), self._memo)
        limits, kind = self.settings.harness, kind_of(task.options, task.is_open)
        session = Session(self.services, limits, self._max_frames, clip, task.question, task.options, kind)
        session.calls.blind, session.calls.keep_pictures = task.blind, task.keep_pictures
        try:
            answer = self._sandbox.run(source, session.context, session.serve)
        except RequestRefusedError as error:
            raise RefusalError(error.kind, str(error)) from None
        except CapReachedError as error:
            raise UnpaidError(str(error)) from None
        prediction = read_answer(answer, task.options, clip.duration_s, kind)
        if isinstance(prediction, tuple) and task.start_s:  # gold spans count in the whole video
            prediction = (round(prediction[0] + task.start_s, 6), round(prediction[1] + task.start_s, 6))
        answers = session.answers
        empty = not answer.strip() and not answers.unreadable
        return Outcome(
            prediction,
            session.usage,
            empty,
            answers.probabilities if answers.chosen == prediction else {},
            session.calls.exchanges,
            answers.unreadable,
            answers.cut_off and answers.unreadable and not (task.is_open and prediction),
            tuple((*key, count) for key, count in session.calls.held_back.items()),
            session.calls.tokens,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
