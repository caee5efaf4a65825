"""`ctx` as harness code sees it.

This module runs inside the sandbox. A method that is assigned here is declared in `harness.primitives`
and runs on the host, which keeps the budgets and counters. Those that are defined here only call others.
Once a budget is spent, a primitive gives back nothing: "", [], {} or None. An index outside the clip
stands for its first or last frame.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness.answers.prompts import Kind, letters, standard_prompt
from harness.primitives import asking, notes, perception, rendering, retrieval, signals, timing
from harness.primitives.declaration import primitives_of
from harness.primitives.records import Box, Detection, Frames

Call = Callable[..., Any]


class Tools:
    """`ctx.tools`: detection, drawing and cheap signals. None of them calls the model."""

    def __init__(self, call: Call) -> None:
        self._call = call

    detect = perception.detect

    def locate(self, label: str, frames: Iterable[int], threshold: float = 0.3) -> Detection | None:
        """The one place in the frames where a thing is seen best."""
        return next(iter(self.detect(frames, [label], threshold)), None)

    crop = rendering.crop
    zoom = rendering.zoom
    montage = rendering.montage
    shots = signals.shots
    motion = signals.motion
    similarity = signals.similarity


class Memory:
    """`ctx.memory`: notes that last for one question."""

    def __init__(self, call: Call) -> None:
        self._call = call

    note = notes.note
    digest = notes.digest


class Context:
    """One question about one clip. Indices count its frames, from 0 to `n_frames - 1`."""

    question: str
    kind: Kind  # what the answer is: one of the options, any text or number, or a span of time
    options: list[str]  # without letters; the first is A. Empty unless the kind is "choice"
    letters: list[str]
    n_frames: int
    duration: float  # seconds
    fps: float  # the average; `time_of` is exact where the rate varies
    tools: Tools
    memory: Memory

    def __init__(
        self,
        call: Call,
        question: str,
        options: list[str],
        n_frames: int,
        duration: float,
        kind: Kind = "choice",
    ) -> None:
        self._call = call
        self.question = question
        self.kind = kind
        self.options = options
        self.letters = letters(len(options))
        self.n_frames = n_frames
        self.duration = duration
        self.fps = n_frames / duration
        self.tools = Tools(call)
        self.memory = Memory(call)

    time_of = timing.time_of
    index_at = timing.index_at
    uniform_indices = timing.uniform_indices
    pool_indices = timing.pool_indices
    retrieve = retrieval.retrieve
    relevance = retrieval.relevance
    read_frames = asking.read_frames

    def mc_prompt(self, options: Sequence[str] | None = None) -> str:
        """The standard prompt: the question, and a request for a letter, a short answer or a span."""
        options = self.options if options is None else options
        return standard_prompt(self.question, options, self.duration, self.kind)

    read_choice = asking.read_choice
    read_span = asking.read_span
    _choose = asking.vlm_answer

    def vlm_answer(self, frames: Frames | None = None, prompt: str | None = None, **call: Any) -> str:
        """Show the frames in the order given, and return the model's answer, or "" if none can be read.

        The answer is a letter; for an open question, the reply without thoughts or a leading "Answer:";
        for grounding, a span such as "12.5-30". It takes the keywords of `vlm_scores`.
        """
        return self._choose(frames, prompt, **call)[0]

    def vlm_scores(
        self,
        frames: Frames | None = None,
        prompt: str | None = None,
        *,
        options: Sequence[str] | None = None,
        role: str | None = None,
        n_frames: int | None = None,
        max_pixels: int | None = None,
        max_tokens: int | None = None,
    ) -> dict[str, float]:
        """Each letter's probability, or 1 and 0 where the executor gives none. Without options, {answer: 1}.

        Where letters tie or nearly do, the one that the model says, which `vlm_answer` gives, may not lead.
        Without `frames` it shows evenly spaced ones; `n_frames` says how many, or thins those given.
        `options` replaces the question's own for this call, and the letters then count in that list.
        `role` is as in `agent`. `max_pixels` is for each frame, and `max_tokens` for the reply.
        """
        sizes = {"n_frames": n_frames, "max_pixels": max_pixels, "max_tokens": max_tokens}
        return self._choose(frames, prompt, options=options, role=role, **sizes)[1]

    ask_vlm = asking.ask_vlm

    def agent(self, role: str, prompt: str, frames: Frames | None = None, **call: Any) -> str:
        """As `ask_vlm`, with the model in a role, such as "a sceptical reviewer"."""
        return self.ask_vlm(prompt, frames, role=role, **call)

    def look(
        self, prompt: str, frames: Iterable[int], box: Box = (0.25, 0.25, 0.75, 0.75), **call: Any
    ) -> str:
        """As `ask_vlm`, on one region of the frames, magnified. Each frame costs a render."""
        views = [view for frame in frames if (view := self.tools.crop(frame, box))]
        return self.ask_vlm(prompt, views, **call) if views else ""


NAMESPACES: dict[str, type] = {"ctx": Context, "ctx.tools": Tools, "ctx.memory": Memory}
PRIMITIVES = {  # by the name under which the sandbox calls each
    getattr(owner, name).__qualname__: primitive
    for owner in NAMESPACES.values()
    for name, primitive in primitives_of(owner).items()
}
