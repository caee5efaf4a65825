"""Read which option a model's reply commits to. The rules, in order:

1. A bare capital letter within the options is that letter, whatever the options say.
2. Markup, text inside ``<think>`` and any further question that the model invents are dropped.
3. A mention is a letter or an option's text; the longest text wins, and hides the letters in it.
   The article "A", the pronoun "I" and "gate B" are not letters. "A or C" is one mention of two.
4. A mention that is denied ("not B", "B is wrong"), supposed or asked about does not count.
   Denying a letter also withdraws its earlier mentions.
5. The last commitment wins: a mention that is called the answer or concluded with ("so C"), or a
   letter that heads a line. Going through the options one by one commits to none of them.
6. With no commitment, the mentions in passing must agree. Labels ("option B") come first, then
   texts, then plain letters.
7. A refusal, several options at once or a letter beyond the options gives None.

Prose is read in English; other languages are read by their word for "answer" and by option text.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from string import ascii_uppercase

from harness.answers.asides import NEW_QUESTION, THOUGHT

__all__ = ["read_choice"]

# Every repeat below is bounded or cannot be rescanned, which keeps time linear in the reply.
_CLEANUPS = [
    (re.compile(pattern, re.I | re.S), replacement)
    for pattern, replacement in [
        (THOUGHT, ""),
        (r"<answer>|\\boxed", " answer: "),
        (r"<[/|]?\w{1,30}\|?>|\\(?:text|math)\w{0,4}|\\[()\[\]]|[_{}|]", " "),
        (r"’", "'"),
        (r"[*`$#\"“”「」]|(?<!\w)'|'(?!\w)", ""),
        (r"[^\S\n]+", " "),
        (r" ?\n\s*(?:[-•>] )?", "\n"),
    ]
]

# Not \w, because Chinese, Japanese and Korean put no space around a letter.
_ALNUM = "[0-9A-Za-zÀ-ӿ]"
_START = rf"(?<!{_ALNUM})(?<!{_ALNUM}['-])(?<!\d[.:,])"
_END = rf"(?!{_ALNUM}|[.:,]\d)"
_LETTER = r"(?P<tag>(?:option|choice) [(\[]?|[(\[])?(?P<letter>(?a:[a-z]))(?!['-]\w|\.[a-z]\.)"
_NAMED = re.compile(r"\b(?:gate|plan|room|team|person|player|point|vitamin|type|model|exit) \Z", re.I)
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLINGS = {
    spelling: f"(?:{n}|{word})" for n, word in enumerate(_NUMBERS.split()) for spelling in (str(n), word)
}
_PROSE = re.compile(
    r" (?!(?:is|and|or|nor|because|since|as|rather|the|it|seems|fits|matches)\b)[a-z\d]", re.I
)
_LINK = re.compile(r"[ ,/&、]{0,3}(?:(?:and|n?or|或者?|和) ?)?", re.I)
_OWN_VERB = re.compile(r" (?:is|was|does)(?:n't)?\b")

# Cues are matched against an outline of the reply, with Ⓛ for each letter and Ⓣ for each text.
# NFKC turns both into plain letters, so a cleaned reply cannot contain them.
_FILLER = (
    r"(?:[\s:=,(\[—–-]|\b(?:is|be|would|should|must|seems|appears|to|the|an?|it'?s?|that|this|here"
    r"|i|think|believe|\w{2,12}ly|most|therefore|option|letter"
    r"|es|est|ist|lautet|la|é|è|correcta|corretta)\b|[是为為はです은]){0,16}+"
)
_ANSWER = (
    r"\b(?:answer(?: to [\w ]{1,30}? is)?|choice|(?:correct|best|right|likely) \w{1,12}|option(?= is|:)"
    r"|choose|select|pick|guess|go(?:ing)? with|correction|meant?"
    r"|respuesta|resposta|risposta|réponse|antwort|ответ)\b|答案|选择?|選|正解|答え|정답"
)
_CONCLUSION = r"\b(?:so|thus|therefore|hence|actually|wait|finally|leaving|leaves)\b"
_LEANING = r"\b(?:it is|it's|(?:should|must) be|no(?=,)|likely|probably|think|say|yes|matches|assistant)\b"
_RIGHT = r"(?:is |seems |fits )?(?:the |my )?(?:most )?(?:correct|right|best|better|answer|likely|yes)\b|正确"
_WRONG = (
    r"(?:(?:is|are|was|were|seems|does|do|can|would) ?(?:also |\w{2,12}ly )?)?"
    r"(?:n?'t|incorrect|wrong|false|unlikely|absent|(?:be )?(?:ruled out|eliminated|excluded))\b"
    r"|(?:is|are|was|were|does|do|can) ?(?:not|never)\b|no(?! \w|,)\b|not (?:seen|shown|visible)"
    r"|不正确|不对|错误"
)
_IN_CLAUSE = r"(?:(?!\b(?:but|so|because)\b)[^.,;:!?\n]){0,80}"
_STANDS_ALONE = r"(?! (?!(?:because|since|as|rather|instead|and not)\b)(?-i:[a-z]))"
_HEADS = re.compile(rf"(?m)^Ⓛ{_STANDS_ALONE}|[.!?。] ?Ⓛ(?=\.?\Z)")
_CUT_OFF = re.compile(r"(?:,|\b(?:the|an?|is|are|and|but|of|to|in|which|that))\Z")
_COMMITS = re.compile(
    rf"(?:{_ANSWER}){_FILLER}[ⓁⓉ]|[ⓁⓉ](?=[ :(—–-]{{0,3}}(?:{_RIGHT})(?! (?:if|when|of)\b))"
    rf"|(?:{_CONCLUSION}|{_LEANING}){_FILLER}Ⓛ{_STANDS_ALONE}",
    re.I,
)
_CONCLUDES = re.compile(rf"(?:{_CONCLUSION}|=),?{_IN_CLAUSE}?Ⓣ", re.I)
_DENIES = re.compile(
    r"(?:(?:\b(?:not|no|neither|never|unlike|over|without|than|instead of|rules? out|eliminate)|n't)"
    r"(?: (?:be|an?|the|any|see|think|choose|pick|it|is|it's|answer|\w{2,12}ly)){0,5} |不是|不选|而非)[ⓁⓉ]"
    rf"|[ⓁⓉ](?=[ :(—–-]{{0,3}}(?:{_WRONG}))",
    re.I,
)
# Conditions, questions, numbers that count frames or steps, and quotations of an option.
_SUPPOSES = re.compile(
    rf"\b(?:if|whether)\b{_IN_CLAUSE}(?:, [\w ]{{0,30}}would {_IN_CLAUSE})?[ⓁⓉ]"
    r"|\b(?:is it|it be|about) [ⓁⓉ](?=\?)|\b(?:frame|step|image) Ⓣ|Ⓣ(?= of (?:the|them)\b)"
    r"|(?m:^)Ⓣ(?=\. \w)(?<!\AⓉ)|Ⓛ (?:says|states|suggests) (?:that )?Ⓣ",
    re.I,
)
_NO_OPTION = re.compile(r"\bnone of (?:the|these)\b(?! other)", re.I)


@dataclass
class _Mention:
    letters: set[str]
    by_letter: bool
    labelled: bool  # Set off as a label: "(B)", "option B" or "B. Teal"
    position: int = 0  # In the outline


def read_choice(reply: str, options: Sequence[str]) -> str | None:
    """Return the letter of the option that `reply` commits to, or None. The first option is A."""
    if len(options) > len(ascii_uppercase):
        raise ValueError(f"Got {len(options)} options, but letters name only 26. Pass fewer options.")
    texts = dict(zip(ascii_uppercase, options, strict=False))
    if reply.strip() in texts:
        return reply.strip()
    texts = {letter: _clean(text).rstrip(".。!;") for letter, text in texts.items()}
    chosen = _decide(*_outline(_clean(reply), texts))
    return min(chosen) if len(chosen) == 1 and chosen <= texts.keys() else None


def _clean(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    for pattern, replacement in _CLEANUPS:
        text = pattern.sub(replacement, text)
    return NEW_QUESTION.split(text.strip(), maxsplit=1)[0].removeprefix("- ")


def _text_pattern(text: str) -> str:
    """Match an option's text with any article, and with small numbers as digits or words."""
    if text.lower() in ("yes", "no"):
        return text + r"(?! (?!(?:and|or|it|s?he|they|there|the)\b)\w)"  # "no dog" is not the option "No"
    words = re.sub(r"^(?:an?|the) (?=\w\w)|,(?= )", "", text.lower()).split()
    body = "(?:,? )?".join(_SPELLINGS.get(word, re.escape(word)) for word in words)
    return f"(?:an? |the )?{body}" if words else "(?!)"


def _outline(reply: str, texts: dict[str, str]) -> tuple[str, list[_Mention]]:
    """Replace each mention by one marker, so that words inside an option are never taken for cues."""
    longest_first = sorted(texts, key=lambda letter: -len(texts[letter]))
    worded = [letter for letter in longest_first if not re.fullmatch("[A-Za-z]", texts[letter])]
    branches = [f"(?P<{letter}>{_text_pattern(texts[letter])})" for letter in worded]
    finder = re.compile(f"{_START}(?:{'|'.join([*branches, _LETTER])}){_END}[)\\]]?", re.I)
    parts: list[str] = []
    mentions: list[_Mention] = []
    start = done = length = 0
    while match := finder.search(reply, start):
        mention, start = _read_mention(match, texts)
        if mention is None:
            continue
        gap, done = reply[done : match.start()], start
        if mentions and _LINK.fullmatch(gap) and _joins(mentions[-1], mention, gap, reply[done : done + 12]):
            mentions[-1].letters |= mention.letters
            mentions[-1].labelled |= mention.labelled
            mentions[-1].by_letter |= mention.by_letter
            continue
        mention.position = length + len(gap)
        length = mention.position + 1
        parts.append(gap)
        mentions.append(mention)
    marked = (gap + ("Ⓛ" if m.by_letter else "Ⓣ") for gap, m in zip(parts, mentions, strict=True))
    return "".join(marked) + reply[done:], mentions


def _read_mention(match: re.Match[str], texts: dict[str, str]) -> tuple[_Mention | None, int]:
    """Return the mention, or None for an ordinary word, and the offset where it ends."""
    reply, end, written = match.string, match.end(), match["letter"]
    if written is None:
        return _Mention({str(match.lastgroup)}, by_letter=False, labelled=False), end
    letter = written.upper()
    if letter not in texts:
        spelled = {key for key, text in texts.items() if text.upper() == letter}
        if spelled or letter == "I" or written.islower():
            return (_Mention(spelled, by_letter=False, labelled=False) if spelled else None), end
    else:
        own_text = re.compile(rf"[.:, (—–-]{{1,3}}{_text_pattern(texts[letter])}{_END}\)?", re.I)
        if found := own_text.match(reply, end):
            return _Mention({letter}, by_letter=True, labelled=True), found.end()
    labelled = match[0] != written
    if not labelled and _is_word(written, reply[max(0, end - 12) : end - 1], reply[end : end + 12]):
        return None, end
    return _Mention({letter}, by_letter=True, labelled=labelled), end


def _is_word(letter: str, before: str, after: str) -> bool:
    """Tell whether a lone letter is an article, a pronoun or part of a name such as "gate B"."""
    if letter == "A" and _PROSE.match(after):
        return not re.search(r"[a-z] \Z", before)  # The article has no capital within a sentence
    if letter in "aiI" and not after:
        return not re.search(r"(?:^|[:\n]|answer is|\b(?:or|say|pick|choose)) ?\Z", before, re.I)
    return bool(_NAMED.search(before) or (letter in "aiI" and _PROSE.match(after)))


def _joins(first: _Mention, second: _Mention, link: str, after: str) -> bool:
    """Tell "A, C" and "teal (B)", which are one mention each, from "B, A is wrong"."""
    if first.letters == second.letters:
        return True
    return first.by_letter == second.by_letter and ("or" in link or not _OWN_VERB.match(after))


def _decide(outline: str, mentions: list[_Mention]) -> set[str]:
    """Return the letters that the reply ends up with."""
    commits, heads, concludes, denies, supposes = (
        {match.end() - 1 for match in cue.finditer(outline)}
        for cue in (_COMMITS, _HEADS, _CONCLUDES, _DENIES, _SUPPOSES)
    )
    labels = [m for m in mentions if m.by_letter and (m.labelled or m.position in heads)]
    listed = {
        m.position
        for first, second in pairwise(labels)
        if ord(min(second.letters)) == ord(max(first.letters)) + 1
        for m in (first, second)
    }
    if cut_off := _CUT_OFF.search(outline):
        # A label that is still being discussed when the reply stops may be the first of a list.
        listed |= {m.position for m in labels[-1:] if m.position > max(0, outline.rfind("\n"))}
    withdrawn = {x: m.position for m in mentions if m.by_letter and m.position in denies for x in m.letters}
    live = [
        m
        for m in mentions
        if m.position not in denies
        and m.position not in supposes
        and any(withdrawn.get(letter, -1) < m.position for letter in m.letters)
    ]
    refused_at = max((match.start() for match in _NO_OPTION.finditer(outline)), default=-1)
    for cued in (commits | (heads - listed), concludes):
        if firm := [m for m in live if m.position in cued and m.position > refused_at]:
            return firm[-1].letters
    passing = [m for m in live if m.position not in listed and refused_at < 0]
    in_words = [m for m in passing if not m.by_letter]
    agreeing = [m for m in passing if m.labelled] or in_words or ([] if cut_off else passing)
    return {letter for m in agreeing for letter in m.letters}
