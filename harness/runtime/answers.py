"""The answer in the executor's reply, and the options' probabilities there."""

import re
from collections.abc import Sequence

from harness.answers.letters import read_choice
from harness.answers.prompts import Kind, letters
from harness.answers.spans import Span, read_span, span_text
from harness.answers.texts import read_text
from harness.models.executor import Reply
from harness.models.probabilities import LONE_LETTER

_PLACES_TRIED = 4  # at each end of a reply, since each try reads all of it again


class AnswerReader:
    """Reads one question's replies, and remembers how the last one went."""

    def __init__(self, options: list[str], duration_s: float, kind: Kind) -> None:
        self._options = options
        self._duration_s = duration_s
        self._kind = kind
        self.probabilities: dict[str, float] = {}  # of the last choice among the question's own options
        self.chosen = ""  # the letter that the model said with them, which need not be the likeliest
        self.unreadable = False  # whether the last reply that should have given an answer gave none, or half
        self.cut_off = False  # whether that reply ended at the limit on its tokens
        self.cut_off_texts: set[str] = set()  # of the free replies that ended so

    def read_reply(self, reply: Reply, options: Sequence[str]) -> tuple[str, dict[str, float]]:
        """The answer, and each answer's score."""
        if not (choice := self._read(reply.text, options, reply.cut_off)):
            return "", {}
        known = _probabilities(reply, choice, options) if options else {}
        self.probabilities = known if options == self._options else {}
        self.chosen = choice if self.probabilities else ""
        return choice, known or {**dict.fromkeys(letters(len(options)), 0.0), choice: 1.0}

    def read_text(self, text: str) -> str:
        return self._read(text, self._options, text in self.cut_off_texts)

    def _read(self, reply: str, options: Sequence[str], cut_off: bool) -> str:
        answer = read_answer(reply, options, self._duration_s, self._kind)
        self.unreadable, self.cut_off = answer is None, cut_off
        if cut_off and not options:
            # If one more character would change the text or the span, the model had not finished it.
            self.unreadable |= answer != read_answer(reply + "0", options, self._duration_s, self._kind)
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
