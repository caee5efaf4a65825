"""Finding the harness that a user names: a seed, a file or a tracked run."""

import logging
import os
import tokenize
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError
from harness.seeds import SEEDS, seed_source
from stages.records import Proposal
from toolkit.config.exported import split_header
from toolkit.config.names import SHORT_RUN_ID, is_file_name

if TYPE_CHECKING:
    from toolkit.tracking.store import Tracker

logger = logging.getLogger(__name__)


def find_harness(harness: str, frames: int) -> Proposal:
    """A seed gets `frames` as its budget. A search's run id stands for its champion."""
    if harness in SEEDS:
        return Proposal(harness, seed_source(harness, frames))
    if not is_file_name(harness):
        return _from_run(harness)
    # An exported file's header gives held-out scores, which no proposer may read.
    return Proposal(Path(harness).stem, split_header(read_file(harness))[1])


def read_file(name: str) -> str:
    path = Path(os.path.expanduser(name))
    if not path.is_file():
        raise InputError(f"{name!r} is no file, no run id and none of the seeds ({', '.join(SEEDS)}).")
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: it cannot be read as Python ({error}). Save it as UTF-8 text.") from None


def _from_run(run_id: str) -> Proposal:
    from toolkit.tracking.store import SOURCE, Tracker  # the config is checked before MLflow is imported

    tracker = Tracker(create=False)
    run = harness_run(tracker, run_id)
    if SHORT_RUN_ID.fullmatch(run_id):
        logger.warning("%s stands for the harness of run %s.", run_id, run.info.run_id)
    return Proposal(run.info.run_name, tracker.text(run.info.run_id, SOURCE))


def harness_run(tracker: "Tracker", run_id: str) -> Any:
    """The run itself or, for a search, its champion's."""
    if SHORT_RUN_ID.fullmatch(run_id) and Path(run_id).is_file():
        raise InputError(
            f"{run_id} can mean a file or a run. Write ./{run_id} for the file, or give the run's whole id."
        )
    run = tracker.run(tracker.run(run_id).data.tags.get("vh.champion", run_id))
    if "vh.status" not in run.data.tags:
        raise InputError(f"Run {run_id} holds no harness. Give a candidate, or a search that has ended.")
    return run
