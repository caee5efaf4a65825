"""The parts of a reply that answer nothing, whatever the kind of question."""

import re

# A chat template may open the thought itself, and the limit on tokens may cut it off.
THOUGHT = r"\A.*</think(?:ing)?>|<think(?:ing)?>.*"
NEW_QUESTION = re.compile(r"(?:\n|(?<=\.) )(?:(?:next )?question|q|user|human) ?\d{0,3}:", re.I)

_BOLD = re.compile(r"(?<!\d)\*\*|\*\*(?!\d)")  # not the power in 2**3


def without_asides(reply: str) -> str:
    """Its lines, without thoughts, bold print, spare spaces or a further question that the model invents."""
    text = _BOLD.sub("", re.sub(THOUGHT, "", reply, flags=re.I | re.S))
    lines = (" ".join(words) for line in text.splitlines() if (words := line.split()))
    return NEW_QUESTION.split("\n".join(lines), maxsplit=1)[0]
