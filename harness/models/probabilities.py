"""The probabilities of the option letters, from a reply's tokens, whichever back end gave them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

Alternatives = Iterable[tuple[str, float]]  # the likeliest tokens at one position, with log-probabilities

LONE_LETTER = re.compile(r"(?<![A-Za-z0-9])[A-Z](?![A-Za-z0-9])")

_CAPITAL = re.compile("[A-Z]")
# Tokenizers write a space as Ġ or ▁, and a line break as Ċ.
_LETTER_TOKEN = re.compile(r'[\sĠ▁Ċ(\[{*"`:>]*([A-Z])[\sĠ▁Ċ)\]}*"`:.,]*')
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>|bytes: ?\\x([0-9A-Fa-f]{2})")
_SPECIAL_TOKEN = re.compile(r"<\S{3,}>")
_ROUNDING = 0.1  # how far above 1 probabilities may add up before they are taken for something else


def letter_of(token: str) -> str | None:
    """The capital letter that a token consists of, spaces, brackets and markup aside."""
    match = _LETTER_TOKEN.fullmatch(_spelt(token))
    return match[1] if match else None


def letter_probabilities(alternatives: Alternatives) -> dict[str, float]:
    """Each letter's probability at one position. Empty if the numbers are no log-probabilities."""
    probabilities: dict[str, float] = defaultdict(float)
    for token, logprob in alternatives:
        if not logprob <= _ROUNDING:  # which also holds for NaN
            return {}
        if letter := letter_of(token):
            probabilities[letter] += math.exp(logprob)
    return dict(probabilities) if sum(probabilities.values()) <= 1 + _ROUNDING else {}


def at_lone_letters(text: str, tokens: Sequence[tuple[str, Alternatives]]) -> list[dict[str, float]]:
    """The probabilities at each match of LONE_LETTER in the text; empty where they are unknown.

    The tokens may begin with thoughts that the text leaves out, and servers spell spaces and other
    scripts in many ways. So the two are lined up from the end, and by their capital letters alone.
    """
    said = [
        (capital, token, alternatives)
        for token, alternatives in tokens
        if not _SPECIAL_TOKEN.fullmatch(spelt := _spelt(token))
        for capital in _CAPITAL.findall(spelt)
    ]
    written = list(_CAPITAL.finditer(text))
    said = said[max(0, len(said) - len(written)) :]
    if [capital for capital, _, _ in said] != [match[0] for match in written]:
        return []
    return [
        letter_probabilities(alternatives) if letter_of(token) else {}
        for match, (_, token, alternatives) in zip(written, said, strict=True)
        if LONE_LETTER.match(text, match.start())
    ]


def _spelt(token: str) -> str:
    byte = _BYTE_TOKEN.fullmatch(token)
    return chr(int(byte[1] or byte[2], 16)) if byte else token
