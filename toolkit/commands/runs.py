"""`runs`: the searches in the tracking store."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from analysis.stats.verdicts import PairedGain
from harness.errors import InputError
from toolkit.tracking.journals import has_journal, state_of
from toolkit.tracking.store import SUMMARY, Tracker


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
    champion: str | None  # its name, once held-out is scored
    gain: PairedGain | None  # over the best seed, on held-out; None too if it is that seed


@dataclass(frozen=True)
class RunsResult:
    runs: list[ListedSearch]


def runs() -> RunsResult:
    """List the searches that are not deleted. The first is the newest, which `latest` stands for."""
    tracker = Tracker(create=False)
    return RunsResult([_listed(tracker, run) for run in tracker.searches()])


def _listed(tracker: Tracker, run: Any) -> ListedSearch:
    info, metrics, state = run.info, run.data.metrics, state_of(run)
    return ListedSearch(
        info.run_id,
        info.run_name,
        datetime.fromtimestamp(info.start_time // 1000).astimezone().isoformat(),
        state,
        state in ("failed", "killed") and has_journal(run),
        metrics.get("val_score", metrics.get("best_val_score")),
        metrics.get("held_out_score"),
        metrics.get("mean_frames"),
        *_outcome(tracker, run),
    )


def _outcome(tracker: Tracker, run: Any) -> tuple[str | None, PairedGain | None]:
    with suppress(InputError):  # one search's lost summary should not hide the others
        if "held_out_score" in run.data.metrics:
            summary = tracker.read_json(run.info.run_id, SUMMARY)
            gains = {one["against"]["run_id"]: one["held_out"] for one in summary["comparisons"]}
            gain = gains.get(summary["best_seed"]["run_id"])
            return summary["champion"]["name"], gain and TypeAdapter(PairedGain).validate_python(gain)
    return None, None
