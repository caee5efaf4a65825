"""A labelled question. Gold answers exist in this package and nowhere below it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.spans import best_iou

Split = Literal["validation", "held-out"]
Spans = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Question:
    """One question about one video: multiple choice or, with `spans` and no options, temporal grounding."""

    id: str
    place: str  # where it was read, for messages: "questions.csv, line 7"
    video: str  # its name, spelt one way however the table spells it
    path: Path
    text: str
    options: tuple[str, ...]  # without letters
    answer: str  # a letter; "" for grounding
    split: Split
    category: str = ""
    group: str = ""  # rows that must stay on one side of the split; empty means "by video"
    end_s: float | None = None  # the second from which the video is hidden
    spans: Spans = ()  # the gold moments, in seconds
    facets: tuple[tuple[str, str], ...] = ()  # further ways to break results down: ("duration", "long")
    blind: bool = False  # in the blind control, the executor is shown no pictures

    @property
    def grounding(self) -> bool:
        """Whether the answer is a span of time and not a letter."""
        return not self.options

    def mark(self, prediction: str | tuple[float, float] | None) -> float:
        """From 0 to 1."""
        if isinstance(prediction, tuple):
            return best_iou(prediction, self.spans)
        return float(prediction == self.answer)
