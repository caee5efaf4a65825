"""Answers to grounding questions: spans of time, in seconds."""

import re
from collections.abc import Iterable

Span = tuple[float, float]

_TIME = r"(?:\d{1,3}:){0,2}\d{1,6}(?:\.\d{1,20})?"
_UNIT = r"(?:\s{0,3}(?:seconds?|secs?|s)\b)?"
_LINK = r"[-–—~,]{1,2}|to|and|until|through|[,;.]?\s{0,8}(?:and )?\W?end(?:s|ing)?[a-z_ ]{0,8}\W{0,3}"
_PAIR = re.compile(
    rf"(?<![\d.:])({_TIME}){_UNIT}[\s>*\"]{{0,8}}(?:{_LINK})[\s<*\"]{{0,8}}({_TIME})", re.IGNORECASE
)
_THOUGHT = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_CUE = re.compile(r"answer", re.IGNORECASE)


def read_span(reply: str, duration_s: float) -> Span | None:
    """The span that a reply gives, clamped to the clip; None if it gives none, or one that runs backwards.

    That is the first pair of times, in seconds or as [h:]m:s, after the last "answer" that has one.
    """
    parts = _CUE.split(_THOUGHT.sub(" ", reply))
    pair = next(filter(None, map(_PAIR.search, reversed(parts))), None)
    if pair is None:
        return None
    start, end = map(_seconds, pair.groups())
    return (min(start, duration_s), min(end, duration_s)) if start <= end else None


def span_text(span: Span) -> str:
    """The form in which harness code holds a span; `read_span` reads it back."""
    return "-".join(f"{max(second, 0):.3f}".rstrip("0").rstrip(".") for second in span)


def best_iou(span: Span, gold: Iterable[Span]) -> float:
    """Intersection over union with the gold span that matches best."""
    overlaps = (
        (min(span[1], end) - max(span[0], start), max(span[1], end) - min(span[0], start))
        for start, end in gold
    )
    return max((shared / hull for shared, hull in overlaps if shared > 0), default=0.0)


def _seconds(time: str) -> float:
    return float(sum(float(part) * 60**power for power, part in enumerate(reversed(time.split(":")))))
