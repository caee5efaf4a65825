"""`runs`: the searches in the tracking store."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from toolkit.tracking.journal import Journal
from toolkit.tracking.records import state_of
from toolkit.tracking.store import Tracker


@dataclass(frozen=True)
class ListedSearch:
    run_id: str
    name: str
    started: str  # ISO 8601
    state: str  # running, finished, failed or killed
    resumable: bool  # whether it has stopped, and its journal is in this folder
    validation: float | None  # the champion's score, in percent; until there is one, the best so far
    held_out: float | None
    mean_frames: float | None


@dataclass(frozen=True)
class RunsResult:
    runs: list[ListedSearch]


def runs() -> RunsResult:
    """List the searches that are not deleted. The first is the newest, which `latest` stands for."""
    return RunsResult(list(map(_listed, Tracker(create=False).searches())))


def _listed(run: Any) -> ListedSearch:
    info, metrics, state = run.info, run.data.metrics, state_of(run)
    return ListedSearch(
        info.run_id,
        info.run_name,
        datetime.fromtimestamp(info.start_time // 1000).astimezone().isoformat(),
        state,
        state in ("failed", "killed") and Journal.exists(run.data.tags.get("vh.journal")),
        metrics.get("val_score", metrics.get("best_val_score")),
        metrics.get("held_out_score"),
        metrics.get("mean_frames"),
    )
