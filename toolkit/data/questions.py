"""A labelled question. Gold answers exist in this package and nowhere below it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.answers.prompts import Kind, kind_of
from harness.answers.spans import best_iou
from toolkit.data.judge import Judge
from toolkit.data.matching import matches

Split = Literal["validation", "held-out"]
# How a question got its side: from a table's `split`, drawn with its video or group, or drawn alone.
SplitBy = Literal["column", "video", "question"]
Spans = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Question:
    """One question about one video: multiple choice, open, or temporal grounding."""

    id: str
    place: str  # where it was read, for messages: "questions.csv, line 7"
    video: str  # its name, spelt one way however the table spells it
    path: Path
    text: str
    options: tuple[str, ...]  # without letters
    answer: str  # a letter; for an open question, `accepted` as it is shown; "" for grounding
    split: Split
    category: str = ""
    group: str = ""  # rows that must stay on one side of the split; empty means "by video"
    end_s: float | None = None  # the second from which the video is hidden
    spans: Spans = ()  # the gold moments, in seconds
    facets: tuple[tuple[str, str], ...] = ()  # further ways to break results down: ("duration", "long")
    blind: bool = False  # in the blind control, the executor is shown no pictures
    is_open: bool = False  # the answer is any text or number
    accepted: tuple[str, ...] = ()  # the right answers to an open question
    judge: Judge | None = field(default=None, repr=False)  # scores it in place of the normalised match
    start_s: float | None = None  # the second before which the video is hidden
    unit: str = ""  # shared by the questions of one video, its copies and its group; set by `load_dataset`
    split_by: SplitBy = field(default="question", compare=False)

    @property
    def kind(self) -> Kind:
        return kind_of(self.options, self.is_open)

    def mark(self, prediction: str | tuple[float, float] | None) -> float:
        """From 0 to 1. Raises InfrastructureError if the user's scorer fails."""
        if isinstance(prediction, tuple):
            return best_iou(prediction, self.spans)
        if prediction is None or not self.is_open:
            return float(prediction == self.answer)
        if self.judge:
            return self.judge(prediction, self.accepted, self.text)
        return float(any(matches(prediction, one, self.text) for one in self.accepted))


@dataclass
class DraftQuestion:
    """A Question while its row is read, before its side is drawn."""

    id: str = ""
    place: str = ""
    video: str = ""
    path: Path = Path()
    text: str = ""
    options: tuple[str, ...] = ()
    answer: str = ""
    category: str = ""
    group: str = ""
    start_s: float | None = None
    end_s: float | None = None
    spans: Spans = ()
    facets: tuple[tuple[str, str], ...] = ()
    is_open: bool = False
    accepted: tuple[str, ...] = ()

    def question(self, split: Split, split_by: SplitBy) -> Question:
        known = {name: getattr(self, name) for name in DraftQuestion.__annotations__}
        return Question(**known, split=split, split_by=split_by)


@dataclass(frozen=True)
class BadRow:
    """A row that gives no question, with as much of it as can be read."""

    id: str
    video: str
    question: str
    error: str  # its place, the cause and the fix
    position: int  # among all the table's rows, good and bad, from 0
