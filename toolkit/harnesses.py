"""Finding the harness that a user names: a seed, a file or a tracked run."""

import os
import re
import tokenize
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError
from harness.seeds import SEEDS, seed_source
from stages.records import Proposal

if TYPE_CHECKING:
    from toolkit.tracking.store import Tracker

RUN_ID = re.compile(r"[0-9a-f]{32}")


def is_file_name(harness: str) -> bool:
    return harness not in SEEDS and not RUN_ID.fullmatch(harness)


def find_harness(harness: str, frames: int) -> Proposal:
    """A seed gets `frames` as its budget. A search's run id stands for its champion."""
    if harness in SEEDS:
        return Proposal(harness, seed_source(harness, frames))
    return _from_file(harness) if is_file_name(harness) else _from_run(harness)


def _from_file(name: str) -> Proposal:
    path = Path(os.path.expanduser(name))
    if not path.is_file():
        raise InputError(f"{name!r} is no file, no run id and none of the seeds ({', '.join(SEEDS)}).")
    try:
        with tokenize.open(path) as file:
            return Proposal(path.stem, file.read())
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: it cannot be read as Python ({error}). Save it as UTF-8 text.") from None


def _from_run(run_id: str) -> Proposal:
    from toolkit.tracking.store import SOURCE, Tracker  # the config is checked before MLflow is imported

    tracker = Tracker(create=False)
    run = harness_run(tracker, run_id)
    return Proposal(run.info.run_name, tracker.text(run.info.run_id, SOURCE))


def harness_run(tracker: "Tracker", run_id: str) -> Any:
    """The run itself or, for a search, its champion's."""
    run = tracker.run(tracker.run(run_id).data.tags.get("vh.champion", run_id))
    if "vh.status" not in run.data.tags:
        raise InputError(f"Run {run_id} holds no harness. Give a candidate, or a search that has ended.")
    return run
