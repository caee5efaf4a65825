"""`export`: a tracked harness as one file, with its scores and the settings that it needs."""

from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from harness.errors import InputError
from toolkit.config.exported import KEYS, split_header, with_header
from toolkit.evaluation.context import SERVER_TAG
from toolkit.evaluation.harnesses import harness_run
from toolkit.outputs import destination
from toolkit.tracking.records import tracked_config
from toolkit.tracking.store import SOURCE, Tracker

_SCORES = {"validation": "val_score", "held_out": "held_out_score", "mean_frames": "mean_frames"}


@dataclass(frozen=True)
class ExportResult:
    path: str
    name: str
    run_id: str
    validation: float | None  # in percent; None unless it answered the whole split
    held_out: float | None
    mean_frames: float | None


def export(run_id: str, output: str | Path = "champion.py", *, force: bool = False) -> ExportResult:
    """Write a search's champion, or any other tracked harness, to a .py file that `ask` and `predict` take.

    A file with other content is replaced only with `force`.
    """
    path = destination("--output", output, ".py")
    tracker = Tracker(create=False)
    run = harness_run(tracker, tracker.run(run_id).info.run_id)
    run_id, name = run.info.run_id, run.info.run_name.removeprefix("evaluate ")
    if run.data.tags["vh.status"] == "failed":
        raise InputError(f"Run {run_id} holds a harness that failed. Export one that was scored.")
    config = tracked_config(tracker, run_id)
    settings = {key: attrgetter(key)(config) for key in KEYS if key != "data.open" or config.data.open}
    scores = {key: run.data.metrics.get(metric) for key, metric in _SCORES.items()}
    # The proposer's hypothesis is left out: under trace feedback it can quote gold answers.
    facts = {"name": name, "run_id": run_id} | {key: one and round(one, 2) for key, one in scores.items()}
    tags = sorted(tracker.search_of(run).data.tags.items())
    if server := {key.removeprefix(SERVER_TAG): fact for key, fact in tags if key.startswith(SERVER_TAG)}:
        facts["server"] = server
    content = with_header(split_header(tracker.text(run_id, SOURCE))[1], facts, settings).encode()
    if not force and path.exists() and path.read_bytes() != content:
        raise InputError(f"--output: {path} exists. Name another file, or add --force to replace it.")
    path.write_bytes(content)
    return ExportResult(str(path), name, run_id, **scores)
