"""Answers to grounding questions: spans of time, in seconds."""

import re
from collections.abc import Iterable

from harness.answers.asides import without_asides

Span = tuple[float, float]

_NUMBER = r"\d{1,6}(?:\.\d{1,20})?"
_TIME = rf"(?:(?<![\w.])-)?(?:\d{{1,3}}:){{0,2}}{_NUMBER}"
_UNIT = r"(?:\s{0,3}(?:seconds?|secs?|s)\b)?"
_LINK = r"[-–—~,]{1,2}|to|and|until|through|[,;.]?\s{0,8}(?:and |- )?\W?end(?:s|ing)?[a-z_ ]{0,20}\W{0,3}"
_PAIR = re.compile(
    rf"(?<![\d.:])({_TIME}){_UNIT}[\s>*\"\]]{{0,8}}?(?:{_LINK})[\s<*\"\[]{{0,8}}({_TIME})", re.IGNORECASE
)
_LONE_TIME = re.compile(rf"(?<![\w.:]){_TIME}")
_MINUTES = re.compile(
    rf"(?<![\d.])({_NUMBER}) ?min(?:ute)?s?\b(?:(?:,| and)? ({_NUMBER}) ?s(?:ec(?:ond)?s?)?\b)?"
)
_CUE = re.compile(r"answer", re.IGNORECASE)


def read_span(reply: str, duration_s: float) -> Span | None:
    """The span that a reply gives, clamped to the clip; None if it gives none, or one that runs backwards.

    That is the first linked pair of times after the last "answer" that has one, or else the reply's
    only two times. A time is in seconds, in minutes and seconds, or [h:]m:s.
    """
    text = _MINUTES.sub(lambda m: f"{60 * float(m[1]) + float(m[2] or 0):f}", without_asides(reply))
    pair = next(filter(None, map(_PAIR.search, reversed(_CUE.split(text)))), None)
    times = pair.groups() if pair else _LONE_TIME.findall(text)
    if len(times) != 2:
        return None
    start, end = map(_seconds, times)
    return (min(max(start, 0), duration_s), min(max(end, 0), duration_s)) if start <= end else None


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
