"""Whether a prediction says the same as an accepted answer. docs/data.md gives the rules with examples."""

import re
import unicodedata
from collections.abc import Sequence, Set
from decimal import Decimal
from functools import cache, lru_cache
from itertools import groupby

from num2words import num2words

__all__ = ["matches"]

Token = str | Decimal
Tokens = tuple[Token, ...]

_NUMBER = re.compile(
    r"(?<![\d.,])(?P<sign>(?<!\w)[-−])?"
    # A lone point marks decimals, and a lone comma before three digits thousands.
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[, '’]|\.(?=\d{3}[.,]\d))\d{3}(?:(?P=mark)\d{3}){0,5}"
    r"|\d+|(?<!\w)(?=\.\d))"
    r"(?:[.,](?P<decimals>\d+))?(?P<power>e[-+]?\d{1,2}(?!\w))?(?![.,]?\d)"
    r"|(?P<digits>\d+)"
)
# Not the A of "vitamin A" or of "A, B".
_ARTICLE = re.compile(r"\b(?:the (?=\S)|an? (?=[\"“']?\w[\w-]))")
_SAME = {"true": "yes", "false": "no", "percent": "%", "once": "one", "twice": "two"}
_SAME |= {"colour": "color", "grey": "gray"}
_FILLER = frozenset(
    "is are was were it its they there theres this that of in i see shown shows "  # noqa: SIM905
    "video image picture frame % $ € £".split()
)
_DECISIVE = frozenset({"yes", "no", "not", "or", "and"})
_VERDICT = re.compile(r"\W*(yes|no)[,.!;:]", re.IGNORECASE)


@lru_cache(maxsize=2**16)
def matches(prediction: str, accepted: str, question: str) -> bool:
    """Whether it is the accepted answer, or a sentence that adds only filler and the question's words.

    Words are overlooked only where they cannot be the answer, so listing several answers gains nothing.
    """
    given, gold, asked = _tokens(prediction), _tokens(accepted), _tokens(question)
    if _joined(given) == _joined(gold):
        return True
    if gold in (("yes",), ("no",)) and _VERDICT.match(prediction):
        return {"yes", "no"} & set(given) == set(gold)
    echo = set() if "or" in asked else set(asked) - _DECISIVE
    for spare in (_FILLER | echo, _FILLER):
        if not set(gold) <= spare:
            while gold[-1] in spare & echo:  # "3 dogs", to "How many dogs?"
                gold = gold[:-1]
            return _holds(given, gold, spare)
    return False


def _holds(given: Tokens, gold: Tokens, spare: Set[Token]) -> bool:
    return any(
        given[start : start + len(gold)] == gold and {*given[:start], *given[start + len(gold) :]} <= spare
        for start in range(len(given))
    )


def _joined(tokens: Tokens) -> list[Token]:
    """Without the spaces between words, which "T-shirt" and Chinese may have or lack."""
    runs = groupby(tokens, lambda token: isinstance(token, str))
    return [one for is_word, run in runs for one in (["".join(map(str, run))] if is_word else run)]


def _tokens(text: str) -> Tokens:
    """Its words, symbols and numbers; for text of punctuation alone, that."""
    text = _ARTICLE.sub("", " ".join(unicodedata.normalize("NFKC", text).casefold().split()))
    tokens: list[Token] = []
    done = 0
    for match in _NUMBER.finditer(text):
        whole = re.sub(r"\D", "", match["whole"] or match["digits"] or "0")
        number = Decimal(
            f"{'-' if match['sign'] else ''}{whole}.{match['decimals'] or 0}{match['power'] or ''}"
        )
        tokens += [*_words(text[done : match.start()]), number]
        done = match.end()
    return (*tokens, *_words(text[done:])) or (text,)


def _words(text: str) -> list[Token]:
    words = [_SAME.get(word, word) for word in "".join(map(_spaced, text)).split()]
    tokens: list[Token] = []
    start = 0
    while start < len(words):
        phrases = (tuple(words[start : start + length]) for length in range(5, 0, -1))
        phrase = next(filter(_spelt_numbers().__contains__, phrases), ())
        tokens.append(_spelt_numbers()[phrase] if phrase else words[start])
        start += len(phrase) or 1
    return tokens


def _spaced(character: str) -> str:
    """Punctuation parts words, and a symbol is a word: C, C# and C++ differ."""
    category = unicodedata.category(character)
    if character in "'’`\ufe0f" or category == "Cf":
        return ""
    if category[0] == "S" or character in "#%":
        return f" {character} "
    return " and " if character == "&" else " " if category[0] in "PC" else character


@cache
def _spelt_numbers() -> dict[Sequence[str], Decimal]:
    numbers = [*range(1000), *range(1000, 101_000, 1000), 10**6]
    return {
        tuple(re.split("[ -]", spelling)): Decimal(number)
        for number in numbers
        for name in [num2words(number)]
        for spelling in (name, name.replace(" and ", " "), name.removeprefix("one "))
    }
