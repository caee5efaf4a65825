"""Text as words, symbols and numbers, each in one spelling."""

import re
import unicodedata
from decimal import Decimal
from functools import cache

from num2words import num2words

__all__ = ["UNITS", "Token", "Tokens", "fold", "tokens"]

Token = str | Decimal
Tokens = tuple[Token, ...]

_NUMBER = re.compile(
    r"(?<![\d.,])(?P<minus>(?<!\w)[-−–])?"
    # A lone point marks decimals, and a lone comma before three digits thousands.
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[, '’]|\.(?=\d{3}[.,]\d))\d{3}(?:(?P=mark)\d{3}){0,5}"
    r"|\d+|(?<!\w)(?=\.\d))"
    r"(?:[.,](?P<decimals>\d+))?(?P<power>e[-+]?\d{1,2}(?!\w))?(?![.,]?\d)"
    r"|(?P<digits>\d+)"
)
# Folding would read 10² as 102, and 1½ as 11/2.
_RAISED, _FRACTION = re.compile(r"(?<=[0-9])(?=[⁰¹²³⁴-⁹⁻])"), re.compile(r"(?=[¼-¾⅐-⅞])")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        # Articles, but not the A of "vitamin A", "A, B", "A is shown" or "A 12".
        (r"\b(?:the|an) (?=\S)|(?<=is )a (?=[\"“']?\w)", ""),
        (r"\ba (?!(?:is|was|or|and)\b|\d+$)(?=[\"“']?\w[\w-])", ""),
        (r"([-−–])([$€£¥])(?=\d)", r"\2\1"),
        (r"(?<![\w+])[+#](?=\d)", ""),
        # Clock times: 00:01:30,500 is 1:30.5.
        (r"(\d:\d\d:\d\d),(?=\d{1,3}(?![\d:]))", r"\1."),
        (r"(?<![\d:])0?0:(?=\d\d?:\d\d(?![\d:]))", ""),
        (r"(?<=\d) ?/ ?(?=\d)", "\u2044"),
        (r"\b([a-z]|ab)[-–](?=[.,]?(?: |$))", r"\1−"),  # a grade or a blood type
        (r"(?<![a-z])([ap])\.m\b", r"\1m"),
        (r"\bper cent\b", "%"),
        (r"(°|degrees) ?c\b", r"\1 celsius"),
        (r"(°|degrees) ?f\b", r"\1 fahrenheit"),
        (r"还是|或者?", " or "),
        (r"[\u3041-\u3096\u3007\u4e00-\u9fff]", r" \g<0> "),  # these scripts put no space between words
    ]
]
_SAME = {"true": "yes", "false": "no", "none": "zero", "once": "one", "twice": "two", "两": "二"}
_SAME |= {"colour": "color", "grey": "gray", "metres": "meters", "kilometres": "kilometers"}
_SAME |= {"percent": "%", "dollars": "$", "euros": "€", "°": "degrees"}
# The first spelling stands for the others, where they follow a number.
_SPELLINGS = (
    "seconds second secs sec s, minutes minute mins min, hours hour hrs hr, days day, years year, "
    "meters meter metre m, kilometers kilometer kilometre km, centimeters centimetres cm, miles mile, "
    "feet foot ft, kilograms kilogram kg, degrees degree, celsius, fahrenheit, $ dollar, € euro, £, ¥, "
    "%, am, pm, times time, th st nd rd"
)
_UNIT_OF = {one: names[0] for names in map(str.split, _SPELLINGS.split(",")) for one in names}
UNITS = frozenset(_UNIT_OF.values())
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}


def fold(text: str) -> str:
    """Text without the differences that a reader overlooks: case, spacing, the form of a character."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def tokens(text: str) -> Tokens:
    """Without punctuation and articles; for text of punctuation alone, that."""
    text = fold(_FRACTION.sub(" ", _RAISED.sub("^", text)))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    found: list[Token] = []
    done = 0
    for match in _NUMBER.finditer(text):
        _add_words(found, text[done : match.start()])
        whole = re.sub(r"\D", "", match["whole"] or match["digits"] or "0")
        sign = "-" if match["minus"] else ""
        _add_number(found, Decimal(f"{sign}{whole}.{match['decimals'] or 0}{match['power'] or ''}"))
        done = match.end()
    _add_words(found, text[done:])
    return tuple(found) or (text,)


def _add_words(found: list[Token], text: str) -> None:
    words = [_SAME.get(word, word) for word in "".join(map(_spaced, text)).split()]
    start = 0
    while start < len(words):
        word, last = words[start], found[-1] if found else ""
        phrases = (tuple(words[start : start + length]) for length in range(5, 0, -1))
        phrase = next(filter(_spelt_numbers().__contains__, phrases), ())
        if word in _UNIT_OF and isinstance(last, Decimal):
            found.append(_UNIT_OF[word])
        elif word in _SCALES and isinstance(last, Decimal):
            found[-1] = last * _SCALES[word]
        elif phrase:
            number, is_ordinal = _spelt_numbers()[phrase]
            _add_number(found, Decimal(number))
            found += ["th"] * is_ordinal
            start += len(phrase) - 1
        else:
            found.append(word)
        start += 1


def _add_number(found: list[Token], number: Decimal) -> None:
    if found and found[-1] in ("minus", "negative"):
        found[-1] = number.copy_negate()
    else:
        found.append(number)


def _spaced(character: str) -> str:
    """Punctuation parts words, and a symbol is a word: C, C# and C++ differ."""
    category = unicodedata.category(character)
    if character in "'’`\ufe0f" or category == "Cf":
        return ""
    if category[0] == "S" or character in "#%":
        return f" {character} "
    return " and " if character == "&" else " " if category[0] in "PC" else character


@cache
def _spelt_numbers() -> dict[tuple[str, ...], tuple[int, bool]]:
    """By its words, a number and whether it is an ordinal."""
    names = {num2words(n): (n, False) for n in [*range(1000), *range(1000, 10_000, 100), 10**6]}
    names |= {num2words(n, to="ordinal"): (n, True) for n in range(1, 100)}
    names |= {" ".join(num2words(n, lang="ja")): (n, False) for n in range(100)}  # Chinese writes the same
    return {
        tuple(re.split("[ ,-]+", spelling)): meaning
        for name, meaning in names.items()
        for spelling in (name, name.replace(" and ", " "), name.removeprefix("one "))
    }
