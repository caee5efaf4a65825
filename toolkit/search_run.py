"""A search that is being tracked, as the steps after its stages see it."""

from collections.abc import Mapping
from dataclasses import dataclass

from toolkit.data.questions import Question
from toolkit.progress import Progress
from toolkit.tracking.journal import Journal
from toolkit.tracking.store import Tracker
from toolkit.workbench import Workbench


@dataclass(frozen=True)
class SearchRun:
    bench: Workbench
    tracker: Tracker
    journal: Journal
    search_id: str
    run_ids: Mapping[str, str]  # by candidate name
    progress: Progress

    @property
    def validation(self) -> list[Question]:
        return self.bench.dataset.side("validation")

    @property
    def held_out(self) -> list[Question]:
        return self.bench.dataset.side("held-out")
