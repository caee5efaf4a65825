"""`ctx` as harness code sees it.

This module runs inside the sandbox. Each method only forwards its arguments to the host, which
keeps the budgets and counters (`harness.runtime`). Once a budget is spent, a primitive gives back
nothing: "", [], {} or None. An index outside the clip stands for its first or last frame.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of the width and height
Call = Callable[..., Any]
Kind = Literal["choice", "open", "grounding"]


@dataclass(frozen=True)
class View:
    """A picture that was drawn or read. It can stand wherever the model is shown frames."""

    number: int


@dataclass(frozen=True)
class Detection:
    """One of the things asked for, found in a frame."""

    frame: int
    label: str
    score: float
    box: Box


Frames = Iterable[int | View]


class Tools:
    """`ctx.tools`: detection, drawing and cheap signals. None of them calls the model."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def detect(self, frames: Iterable[int], labels: Iterable[str], threshold: float = 0.5) -> list[Detection]:
        """Find the named things in the frames, best first."""
        found = self._call("detect", frames=frames, labels=labels, threshold=threshold)
        return [Detection(frame, label, score, tuple(box)) for frame, label, score, box in found]

    def locate(self, label: str, frames: Iterable[int], threshold: float = 0.3) -> Detection | None:
        """The one place in the frames where a thing is seen best."""
        return next(iter(self.detect(frames, [label], threshold)), None)

    def crop(self, frame: int, box: Box) -> View | None:
        """Cut a box out of the frame at its full resolution."""
        return _view(self._call("crop", frame=frame, box=box))

    def zoom(self, frame: int, factor: float = 2.0, center: tuple[float, float] = (0.5, 0.5)) -> View | None:
        """Magnify the frame around a point."""
        return _view(self._call("zoom", frame=frame, factor=factor, center=center))

    def montage(self, frames: Iterable[int], columns: int | None = None) -> View | None:
        """Tile up to 64 frames into one picture, row by row. It costs one frame to show."""
        return _view(self._call("montage", frames=frames, columns=columns))

    def shots(self, threshold: float = 0.3) -> list[list[int]]:
        """Split the pool into shots, cutting wherever more than `threshold` of the picture changes."""
        return self._call("shots", threshold=threshold)

    def motion(self, frames: Iterable[int]) -> list[float]:
        """For each frame, the share of the picture that differs from the one before it in the list."""
        return self._call("motion", frames=frames)

    def similarity(self, frame: int, others: Iterable[int]) -> list[float]:
        """For each of the others, the share of the picture that it has in common with the frame."""
        return self._call("similarity", frame=frame, others=others)


class Memory:
    """`ctx.memory`: notes that last for one question."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def note(self, text: str) -> None:
        """Keep a note, cut to what is left of the memory budget."""
        self._call("note", text=text)

    def digest(self) -> str:
        """All the notes, a line each."""
        return self._call("digest")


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

    def time_of(self, frame: int) -> float:
        """The second at which a frame appears."""
        return self._call("time_of", frame=frame)

    def index_at(self, second: float) -> int:
        """The frame on screen at a second."""
        return self._call("index_at", second=second)

    def uniform_indices(self, count: int) -> list[int]:
        """Frames evenly spaced in time, from the first to the last; fewer in a very short clip."""
        return self._call("uniform_indices", count=count)

    def pool_indices(self) -> list[int]:
        """The frames that `retrieve` ranks and `tools.shots` splits."""
        return self._call("pool_indices")

    def retrieve(self, query: str, count: int = 16) -> list[int]:
        """The frames of the pool that match the query best, best first."""
        return self._call("retrieve", query=query, count=count)

    def relevance(self, query: str) -> list[float]:
        """How well each frame of the pool matches the query; only the order and differences mean much."""
        return self._call("relevance", query=query)

    def read_frames(self, frames: Iterable[int], max_pixels: int | None = None) -> list[View]:
        """The frames at a pixel budget of their own, so that one call can mix sizes."""
        return [View(number) for number in self._call("read_frames", frames=frames, max_pixels=max_pixels)]

    def mc_prompt(self, options: Sequence[str] | None = None) -> str:
        """The standard prompt: the question, and a request for a letter, a short answer or a span."""
        options = self.options if options is None else options
        return standard_prompt(self.question, options, self.duration, self.kind)

    def read_choice(self, reply: str) -> str:
        """The answer that a free reply settles on, as `vlm_answer` would give it."""
        return self._call("read_choice", reply=reply)

    def read_span(self, reply: str) -> tuple[float, float] | None:
        """The start and end, in seconds, that a reply or an answer gives."""
        span = self._call("read_span", reply=reply)
        return span and tuple(span)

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

    def ask_vlm(
        self,
        prompt: str,
        frames: Frames | None = None,
        *,
        role: str | None = None,
        n_frames: int | None = None,
        max_pixels: int | None = None,
        max_tokens: int | None = None,
    ) -> str:
        """The model's free reply. With neither `frames` nor `n_frames` it sees only the prompt."""
        sizes = {"n_frames": n_frames, "max_pixels": max_pixels, "max_tokens": max_tokens}
        return self._call("ask", prompt=prompt, frames=frames, role=role, **sizes)

    def agent(self, role: str, prompt: str, frames: Frames | None = None, **call: Any) -> str:
        """As `ask_vlm`, with the model in a role, such as "a sceptical reviewer"."""
        return self.ask_vlm(prompt, frames, role=role, **call)

    def look(
        self, prompt: str, frames: Iterable[int], box: Box = (0.25, 0.25, 0.75, 0.75), **call: Any
    ) -> str:
        """As `ask_vlm`, on one region of the frames, magnified. Each frame costs a render."""
        views = [view for frame in frames if (view := self.tools.crop(frame, box))]
        return self.ask_vlm(prompt, views, **call) if views else ""

    def _choose(self, frames: Frames | None, prompt: str | None, **call: Any) -> tuple[str, dict[str, float]]:
        keywords = dict.fromkeys(("options", "role", "n_frames", "max_pixels", "max_tokens"))
        if unknown := sorted(call.keys() - keywords.keys()):
            raise TypeError(f"Context.vlm_answer() got an unexpected keyword argument {unknown[0]!r}")
        return self._call("choose", frames=frames, prompt=prompt, **(keywords | call))


def letters(count: int) -> list[str]:
    """A, B, C and so on."""
    return [chr(ord("A") + position) for position in range(count)]


def kind_of(options: Sequence[str], is_open: bool) -> Kind:
    return "choice" if options else "open" if is_open else "grounding"


def standard_prompt(question: str, options: Sequence[str], duration: float, kind: Kind = "grounding") -> str:
    """The prompt for a choice among the options or, if there are none, for that kind of answer."""
    if options:
        return mc_prompt(question, options)
    if kind == "open":
        return f"Question: {question}\nAnswer with a single word, number or short phrase."
    return (
        f"The video lasts {duration:.1f} seconds. Find this moment: {question}\n"
        "Answer with its start and end in seconds, as [start, end]."
    )


def mc_prompt(question: str, options: Sequence[str]) -> str:
    lines = [f"{letter}. {option}" for letter, option in zip(letters(len(options)), options, strict=True)]
    return "\n".join([f"Question: {question}", *lines, "Answer with the letter."])


def _view(number: int | None) -> View | None:
    return None if number is None else View(number)
