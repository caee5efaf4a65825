"""Whether a prediction says the same as an accepted answer. docs/data.md gives the rules with examples."""

import re
from collections.abc import Set
from decimal import Decimal
from functools import lru_cache
from itertools import groupby, pairwise

from toolkit.data.tokens import UNITS, Token, Tokens, fold, tokens

__all__ = ["matches"]

_COPULAS = frozenset("is are was were its hes shes theyre theres 是".split())  # noqa: SIM905
_FILLER = _COPULAS | frozenset(
    "it they he she his her their there this that of in at i can see shown shows total "  # noqa: SIM905
    "video image picture frame 的".split()
)
_ASKS_A_PLACE = frozenset({"where", "way", "direction"})
_DECISIVE = frozenset("yes no not or and 不 没 非 未 无 和 な ん".split())  # noqa: SIM905
_VERDICTS = {
    **dict.fromkeys(["yes", "yeah", "true", "ja", "oui", "sí", "是", "是的", "はい"], True),
    **dict.fromkeys(["no", "false", "nein", "non", "不是", "不", "否", "いいえ"], False),
}
# What follows a verdict, unlike the "no" of "no idea" or "no-one".
_ENDS = r"[\"”']?(?:$| ?[,.!;:—(。、]| [-–]| (?:an?|the|it|s?he|they|there|this|that|i|we)\b)"
_OPENING = re.compile(rf"\W*({'|'.join(_VERDICTS)}){_ENDS}")
_LATER = re.compile(rf"\b(?!true|false)({'|'.join(_VERDICTS)}){_ENDS}")  # "No, that is not true."
_EXPLANATION = re.compile(r"[.!] (?=(?:The|There|It|This|That|He|She|They|In|At|As)\b)")
_BETWEEN_ITEMS = re.compile(r"[,;](?!\d)|、|(?<=\d) ?[-–](?= ?\d)")


@lru_cache(maxsize=2**16)
def matches(prediction: str, accepted: str, question: str) -> bool:
    """Whether it is the accepted answer, or a sentence that adds only filler and the question's words.

    Words are overlooked only where they cannot be the answer, so listing several answers gains nothing.
    """
    given, gold, asked = tokens(prediction), tokens(accepted), tokens(question)
    if _joined(given) == _joined(gold):
        return True
    verdict = _VERDICTS.get(fold(accepted).rstrip(".!。"))
    if verdict is not None and (opening := _OPENING.match(text := fold(prediction))):
        return all(_VERDICTS[word] == verdict for word in (opening[1], *_LATER.findall(text)))
    first, *later = _EXPLANATION.split(prediction)
    if (
        later
        and (_DECISIVE - {"and"}).isdisjoint(tokens(" ".join(later)))
        and matches(first, accepted, question)
    ):
        return True
    if _units_agree(given, gold, asked):
        given, gold = (tuple(token for token in one if token not in UNITS) for one in (given, gold))
    echo = set() if _n_items(prediction) > _n_items(accepted) else _echo(asked)
    if gold[0] == 0:  # "no dogs"
        given = tuple(gold[0] if token == "no" else token for token in given)
    return _is_said(given, gold, asked, echo - UNITS if isinstance(gold[0], Decimal) else echo)


def _is_said(given: Tokens, gold: Tokens, asked: Tokens, echo: Set[Token]) -> bool:
    offered = {token for pair in pairwise(asked) if "or" in pair for token in pair}
    filler = (_FILLER if _ASKS_A_PLACE.isdisjoint(asked) else _FILLER | {"on", "to"}) - offered
    spare = filler | (echo - offered)
    if "or" in asked or set(gold) <= spare:
        # Any of the question's words may be an answer, so only its place tells: "The car is red".
        subject, ending = given[: -len(gold)], given[-len(gold) :]
        if ending == gold and subject and subject[-1] in _COPULAS and set(subject) <= spare:
            return True
        return not set(gold) <= filler and _holds(given, gold, filler)
    core = gold[1:] if {("which", gold[0]), ("what", gold[0])} & set(pairwise(asked)) else gold
    while core and core[-1] in echo:  # "3 dogs", to "How many dogs?"
        core = core[:-1]
    # Another of the question's words may not take the place of one that is left out.
    return _holds(given, gold, spare) or (not set(core) <= filler and _holds(given, core, filler))


def _holds(given: Tokens, gold: Tokens, spare: Set[Token]) -> bool:
    return any(
        given[start : start + len(gold)] == gold and {*given[:start], *given[start + len(gold) :]} <= spare
        for start in range(len(given))
    )


def _echo(asked: Tokens) -> set[Token]:
    """The question's words that a reply may repeat, also with or without a final s."""
    echo = set(asked) - _DECISIVE
    words = [word for word in echo if isinstance(word, str) and len(word) > 2]
    echo |= {form for word in words for form in (word.removesuffix("s"), f"{word}s", f"{word}es")}
    return (echo | {"person", "persons"} if "people" in echo else echo) - _DECISIVE


def _units_agree(given: Tokens, gold: Tokens, asked: Tokens) -> bool:
    """Whether the answer is a quantity, and the reply gives it no other unit than it or the question has."""
    if {type(token) for token in gold if token not in UNITS} != {Decimal}:
        return False
    asked_for = {token for last, token in pairwise(("", *asked)) if not isinstance(last, Decimal)}
    said, meant = UNITS.intersection(given), UNITS.intersection(gold) or UNITS & asked_for
    if not meant and "%" in said and "percentage" not in asked and any(map(_may_be_a_share, gold)):
        return False
    if not meant:
        return "many" not in asked  # a count has no unit
    return said <= meant or (meant == {"degrees"} and "degrees" in said)


def _may_be_a_share(token: Token) -> bool:
    """Then 0.5 is a half, and 0.5% is not."""
    return isinstance(token, Decimal) and 0 < token.copy_abs() <= 1


def _n_items(text: str) -> int:
    """In a list such as "red, blue", a word of the question is another answer."""
    return sum(not set(tokens(item)) <= _FILLER for item in _BETWEEN_ITEMS.split(fold(text)) if item)


def _joined(found: Tokens) -> list[Token]:
    """Without "and", and without the spaces between words, which "T-shirt" may have or lack."""
    runs = groupby((token for token in found if token != "and"), lambda token: isinstance(token, str))
    return [one for is_word, run in runs for one in (["".join(map(str, run))] if is_word else run)]
