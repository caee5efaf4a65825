"""Answers to open questions: a word, a number or any other text."""

import re

from harness.replies import NEW_QUESTION, THOUGHT

MAX_CHARS = 2000  # a search keeps and tracks every answer

_MARKED = re.compile(r"<answer>([^<]*)|\\boxed\{(?:\\text\{)?([^{}]*)", re.IGNORECASE)
_CUE = re.compile(r"\banswer(?: is\b:?| ?:)|答案[是为：:]{1,2}", re.IGNORECASE)


def read_text(reply: str) -> str | None:
    """The answer that a reply gives, on one line; None if it gives none.

    Thoughts, bold print, a closing full stop and any further question that the model invents are dropped.
    Of the rest, it is what the last <answer> or \\boxed{} holds, or else what follows the last "answer:" or
    "answer is", or else all.
    """
    text = re.sub(THOUGHT, "", reply, flags=re.IGNORECASE | re.DOTALL).replace("**", "")
    text = " ".join(NEW_QUESTION.split(text.strip(), maxsplit=1)[0].split())
    marked = _MARKED.findall(text)
    text = _CUE.split("".join(marked[-1]) if marked else text)[-1]
    return text.strip()[:MAX_CHARS].rstrip(".。 ") or None
