"""A search that is being tracked, as the steps after its stages see it."""

from collections.abc import Mapping
from dataclasses import dataclass

from toolkit.data.questions import Question
from toolkit.evaluation.context import EvaluationContext
from toolkit.progress import Progress
from toolkit.resume.journal import Journal
from toolkit.tracking.store import Tracker


@dataclass(frozen=True)
class SearchRun:
    context: EvaluationContext
    tracker: Tracker
    journal: Journal
    search_id: str
    run_ids: Mapping[str, str]  # by candidate name
    progress: Progress

    @property
    def validation(self) -> list[Question]:
        return self.context.dataset.side("validation")

    @property
    def held_out(self) -> list[Question]:
        return self.context.dataset.side("held-out")
