"""The host's side of `ctx` for one question. `harness.context` documents each primitive."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from harness.answers.letters import read_choice
from harness.answers.spans import Span, read_span, span_text
from harness.answers.texts import read_text
from harness.context import Kind, View, letters, standard_prompt
from harness.models.executor import Reply
from harness.models.probabilities import LONE_LETTER
from harness.runtime.calls import Count, Pixels, Tokens, primitive
from harness.runtime.dialogue import thin
from harness.runtime.services import Services
from harness.runtime.tools import ToolSession
from harness.settings import HarnessSettings
from harness.video.clip import Clip

_PLACES_TRIED = 4  # at each end of a reply, since each try reads all of it again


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
        self.chosen = ""  # the letter that the model said with them, which need not be the likeliest
        self.unreadable = False  # whether the last reply that should have given an answer gave none, or half
        self.cut_off = False  # whether that reply ended at the limit on its tokens
        self._cut_off_texts: set[str] = set()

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
    ) -> tuple[str, dict[str, float]]:
        """The answer, and each answer's score."""
        options = options or self._options
        if prompt is None:
            prompt = standard_prompt(self._question, options, self._clip.duration_s, self._kind)
        shown = self._select(frames, n_frames, self._limits.frames)
        reply = self.dialogue.call(shown, prompt, max_tokens or self._limits.answer_tokens, max_pixels, role)
        if reply is None or not (choice := self._read(reply.text, options, reply.cut_off)):
            return "", {}
        known = _probabilities(reply, choice, options) if options else {}
        self.probabilities = known if options == self._options else {}
        self.chosen = choice if self.probabilities else ""
        return choice, known or {**dict.fromkeys(letters(len(options)), 0.0), choice: 1.0}

    @primitive
    def read_choice(self, reply: str) -> str:
        return self._read(reply, self._options, reply in self._cut_off_texts)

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
        if reply and reply.cut_off:
            self._cut_off_texts.add(reply.text)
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

    def _read(self, reply: str, options: Sequence[str], cut_off: bool) -> str:
        answer = read_answer(reply, options, self._clip.duration_s, self._kind)
        self.unreadable, self.cut_off = answer is None, cut_off
        if cut_off and not options:
            # If one more character would change the text or the span, the model had not finished it.
            self.unreadable |= answer != read_answer(reply + "0", options, self._clip.duration_s, self._kind)
        return span_text(answer) if isinstance(answer, tuple) else answer or ""


def read_answer(reply: str, options: Sequence[str], duration_s: float, kind: Kind) -> str | Span | None:
    """An option's letter or, where there are no options, that kind of answer."""
    if options:
        return read_choice(reply, options)
    return read_text(reply) if kind == "open" else read_span(reply, duration_s)


def _probabilities(reply: Reply, choice: str, options: Sequence[str]) -> dict[str, float]:
    """The options' probabilities at the letter with which the reply gives its answer, if they are known."""
    places = zip(LONE_LETTER.finditer(reply.text), [reply.letters, *reply.later_letters], strict=False)
    candidates = [
        (match.start(), known) for match, known in places if match[0] == choice and known.get(choice)
    ]
    for position, known in candidates[:_PLACES_TRIED] + candidates[_PLACES_TRIED:][-_PLACES_TRIED:]:
        if _decides(reply.text, position, options):
            total = sum(known.get(letter, 0.0) for letter in letters(len(options)))
            return {letter: known.get(letter, 0.0) / total for letter in letters(len(options))}
    return {}


def _decides(text: str, position: int, options: Sequence[str]) -> bool:
    """Whether another letter in this place would be the answer, which an article or a thought would not."""
    before, letter, after = text[:position], text[position], text[position + 1 :]
    if letter == "A" and re.match(r" [a-z\d]", after) and read_choice(before + after, options) == letter:
        return False  # it begins the first option's own text, as in "A dog"
    # Two are tried, since "A" might read as the article, and one might be denied elsewhere in the reply.
    rivals = [other for other in letters(len(options)) if other != letter][:2]
    return not rivals or any(read_choice(before + rival + after, options) == rival for rival in rivals)
