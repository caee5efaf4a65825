"""The kinds of question, and the standard prompt for each."""

from collections.abc import Sequence
from typing import Literal

Kind = Literal["choice", "open", "grounding"]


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
