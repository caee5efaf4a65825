"""Answers to open questions: a word, a number or any other text."""

import re

from harness.answers.asides import without_asides

MAX_CHARS = 2000  # a search keeps and tracks every answer

_MARKED = re.compile(
    r"(?:<answer>|<\|begin_of_box\|>)((?:[^<]|<(?![/|]|answer>))*)"
    r"|\\boxed\{((?:[^{}]|\{[^{}]*\})*)"
    r'|"answer" ?:\s?(?:"((?:[^"\\]|\\.)*)|([^\s,}\["]+))',
    re.I,
)
_LATEX = [
    (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2"),
    (r"\\(?:text|math)\w{0,4}\{([^{}]*)\}", r"\1"),
    (r"\{,\}", ","),
    (r"\\([%$ ])", r"\1"),
]
_CUE = re.compile(
    r"\banswer(?: to (?:the|this|your) question)?(?: is\b(?! (?:based|derived|inferred|supported) ):?| ?:)"
    r"|^(?:#+ )?(?:final )?answer\n|^assistant:|答案[是为：:]{1,2}",
    re.I | re.M,
)
_AFTERWORD = re.compile(
    r"(?:\n|(?<=\.) )(?:explanation|reason(?:ing)?|rationale|evidence) ?:|<\|\w+\|>", re.I
)
_SENTENCE_BREAK = re.compile(r"(?<=[\w%)\"])\n(?=[A-Z])")


def read_text(reply: str) -> str | None:
    """The answer that a reply gives, on one line; None if it gives none.

    It is what the last <answer>, \\boxed{} or JSON "answer" holds, or else what follows the last "answer:" or
    "answer is", or else all. Asides, a labelled explanation after it and a closing full stop are dropped.
    Further sentences stay, since the user's scorer may want them.
    """
    text = without_asides(reply)
    while marked := _MARKED.findall(text):
        text = "".join(marked[-1])
    for pattern, plain in _LATEX:
        text = re.sub(pattern, plain, text)
    text = _AFTERWORD.split(_CUE.split(text)[-1].strip(), maxsplit=1)[0]
    return " ".join(_SENTENCE_BREAK.sub(". ", text).split())[:MAX_CHARS].rstrip(".。 ") or None
