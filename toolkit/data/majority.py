"""The floor under every score: the best answer that can be given without reading or watching anything."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.answers.spans import span_text
from toolkit.data.questions import Question
from toolkit.data.tokens import fold

_OPEN_TRIES, _SPAN_TRIES = 3, 64  # each try marks every question, perhaps with the user's scorer


@dataclass(frozen=True)
class Majority:
    score: float  # in percent
    answer: str  # in words: "A", "'no'" or "0-12.5 seconds"


def majority(questions: Sequence[Question]) -> Majority:
    """The best constant answer, chosen on these same questions.

    In a table with both kinds, multiple-choice and open questions each get a constant of their own.
    """
    finders = {"choice": _best_option, "open": _best_text, "grounding": _best_span}
    found = [
        find(part)
        for kind, find in finders.items()
        if (part := [question for question in questions if question.kind == kind])
    ]
    return Majority(
        100 * sum(marks for marks, _ in found) / len(questions), " and ".join(answer for _, answer in found)
    )


def _best_option(questions: Sequence[Question]) -> tuple[float, str]:
    """One letter, or one text wherever it stands: shuffling the options does not balance the classes."""
    ((letter, by_letter),) = Counter(one.answer for one in questions).most_common(1)
    ((text, by_text),) = Counter(
        fold(one.options[ord(one.answer) - ord("A")]) for one in questions
    ).most_common(1)
    return (by_text, repr(text)) if by_text > by_letter else (by_letter, letter)


def _best_text(questions: Sequence[Question]) -> tuple[float, str]:
    commonest = Counter(fold(text) for one in questions for text in one.accepted).most_common(_OPEN_TRIES)
    return max((sum(one.mark(text) for one in questions), repr(text)) for text, _ in commonest)


def _best_span(questions: Sequence[Question]) -> tuple[float, str]:
    """The best of the gold spans, of which a large table has an even sample tried."""
    spans = sorted(span for one in questions for span in one.spans)
    tries = spans[:: -(-len(spans) // _SPAN_TRIES)]
    return max((sum(one.mark(span) for one in questions), f"{span_text(span)} seconds") for span in tries)
