"""The host's side of `ctx` for one question. `harness.context` documents each primitive."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from harness.context import Kind, View, letters, standard_prompt
from harness.models.executor import Reply
from harness.replies import read_choice
from harness.runtime.calls import Count, Pixels, Tokens, primitive
from harness.runtime.dialogue import thin
from harness.runtime.services import Services
from harness.runtime.tools import ToolSession
from harness.settings import HarnessSettings
from harness.spans import Span, read_span, span_text
from harness.texts import read_text
from harness.video.clip import Clip


class Session(ToolSession):
    """Serves one question's calls, within its budgets, and counts what they cost."""

    def __init__(
        self,
        services: Services,
        limits: HarnessSettings,
        max_frames: int | None,
        clip: Clip,
        question: str,
        options: Sequence[str],
        kind: Kind,
    ) -> None:
        super().__init__(services, limits, max_frames, clip)
        self.context: dict[str, Any] = {
            "question": question,
            "kind": kind,
            "options": list(options),
            "n_frames": clip.n_frames,
            "duration": clip.duration_s,
        }
        self._question = question
        self._options = list(options)
        self._kind = kind
        self._notes: list[str] = []
        self.probabilities: dict[str, float] = {}  # of the last choice among the question's own options
        self.unreadable = False  # whether the last reply that should have given an answer gave none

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
            prompt = standard_prompt(self._question, options, self._clip.duration_s, self._kind)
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
        answer = read_answer(reply, options, self._clip.duration_s, self._kind)
        self.unreadable = answer is None
        return span_text(answer) if isinstance(answer, tuple) else answer or ""


def read_answer(reply: str, options: Sequence[str], duration_s: float, kind: Kind) -> str | Span | None:
    """An option's letter or, where there are no options, that kind of answer."""
    if options:
        return read_choice(reply, options)
    return read_text(reply) if kind == "open" else read_span(reply, duration_s)


def _probabilities(reply: Reply, choice: str, n_options: int) -> dict[str, float]:
    """The options' probabilities, if the letter that they were read at is the one the reply settles on."""
    raw = {letter: reply.letters.get(letter, 0.0) for letter in letters(n_options)}
    if raw[choice] == 0 or max(raw, key=raw.__getitem__) != choice:
        return {}
    return {letter: share / sum(raw.values()) for letter, share in raw.items()}
