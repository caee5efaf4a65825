"""The quotation test: does the evolved code quote validation questions more than held-out ones?"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.stats.intervals import MissingError, video_codes

_WORDS = 5
_MAX_QUESTIONS = 2  # a phrase in more questions than this is common wording
_DRAWS = 20_000
# Scripts that put no space between words count character by character.
_WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+"
)


@dataclass(frozen=True)
class Quotation:
    matched: int  # questions, of either split, that share a rare phrase with the code
    in_validation: int
    expected: float  # by validation's share of the questions
    ratio: float
    p: float  # one-sided


def quotation_test(
    sources: Iterable[str],
    questions: Sequence[str],
    in_validation: Sequence[bool],
    videos: Sequence[Hashable],
    seed: int = 0,
) -> Quotation:
    """`p` comes from drawing the split again: by video if no video is on both sides, else by question."""
    holders: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, question in enumerate(questions):
        for phrase in _phrases(question):
            holders[phrase].append(number)
    matched, validates = np.zeros(len(questions), dtype=int), np.array(in_validation)
    for source in set(sources):
        for phrase in _phrases(source) & holders.keys():
            if len(holders[phrase]) <= _MAX_QUESTIONS:
                matched[holders[phrase]] = 1
    if not matched.any():
        raise MissingError("the code shares no rare phrase of five words with any question")

    units = video_codes(videos)
    if set(units[validates]) & set(units[~validates]):
        units = np.arange(len(questions))
    # Units differ only in how many matched questions they hold, so a split is a draw from an urn.
    urn = np.bincount(np.bincount(units, matched).astype(int))
    draws = np.random.default_rng(seed).multivariate_hypergeometric(urn, len(set(units[validates])), _DRAWS)
    observed, expected = int(matched[validates].sum()), float(matched.sum() * validates.mean())
    p = (1 + int((draws @ np.arange(len(urn)) >= observed).sum())) / (1 + _DRAWS)
    return Quotation(int(matched.sum()), observed, expected, observed / expected, p)


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = _WORD.findall(text.casefold())
    return set(zip(*(words[start:] for start in range(_WORDS)), strict=False))
