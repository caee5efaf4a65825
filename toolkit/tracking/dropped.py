"""A run's record of the questions that it dropped, written for each split once that is settled."""

from collections.abc import Sequence
from typing import Any

from analysis.records import Dropped
from toolkit.data.questions import Split
from toolkit.tracking.store import Tracker


def log_dropped(tracker: Tracker, run_id: str, split: Split, dropped: Sequence[Dropped]) -> None:
    """The metric comes last, so that a reader who sees it finds the list."""
    if dropped:
        tracker.log_json(run_id, f"{_name(split)}.json", dropped)
    tracker.log(run_id, metrics={_name(split): len(dropped)})


def tracked_dropped(tracker: Tracker, run: Any, split: Split) -> list[Dropped] | None:
    """None if that side is not settled."""
    if (count := run.data.metrics.get(_name(split))) is None:
        return None
    rows = tracker.read_json(run.info.run_id, f"{_name(split)}.json") if count else []
    return [Dropped(**row) for row in rows]


def _name(split: Split) -> str:
    return f"dropped_{split.replace('-', '_')}"
