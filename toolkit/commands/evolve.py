"""`evolve`: a whole search, then held-out scoring, the audit and the report."""

import time
from typing import Any

from harness.runtime.services import Models
from stages.protocols import Proposer
from toolkit.config.loading import ConfigSource, Overrides, fallback_config, load_config
from toolkit.config.settings import Config
from toolkit.progress import Progress
from toolkit.resume.earlier import EarlierSearch, latest_continuation, open_earlier
from toolkit.resume.journal import PlanChangedError
from toolkit.search.audit import audit
from toolkit.search.ending import log_notes, score_held_out, summarise, trace, write_report
from toolkit.search.finished import finished_result
from toolkit.search.opening import Caller, advising, open_search
from toolkit.search.result import EvolveResult
from toolkit.search.staging import open_funds, run_stages
from toolkit.tracking.store import Tracker


def evolve(
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    resume: str | None = None,
    progress: Progress | None = None,
    proposer: Proposer | None = None,
    models: Models | None = None,
) -> EvolveResult:
    """Search for a better harness, tracking every candidate in MLflow.

    `config` is a preset's name or a YAML file, by default the quickstart; `overrides` is like
    {"search.seed": 1}. `proposer` and `models` take the place of those that the config names. `resume`
    is the run id of a search to go on with, under its own settings or a higher cap. Raises InputError,
    before anything is spent or tracked, for bad input, and ToolkitError for other failures.
    """
    caller = Caller(progress or Progress(), models, proposer, time.monotonic())
    if resume is None:
        return _search(load_config(fallback_config() if config is None else config, overrides), caller)
    tracker = Tracker(create=False)
    named = tracker.search(resume)
    for search in (named, latest_continuation(tracker, named)):
        if result := finished_result(tracker, search, config, overrides):
            return result
    try:
        return _resume(search, config, overrides, caller)
    except PlanChangedError as error:
        return _resume(search, config, overrides, caller, why_new=str(error))


def _search(config: Config, caller: Caller, earlier: EarlierSearch | None = None) -> EvolveResult:
    with open_search(config, caller, earlier) as run:
        open_funds(run)
        run.drop_refused("validation")
        search, finalists = run_stages(run, caller.proposer)
        run.drop_refused("held-out")
        result = score_held_out(run, search, finalists)
        summarise(run, result)  # at once, so that a stop in the audit hides nothing
        audit(run, search, finalists)
        log_notes(run, search, finalists)
        return summarise(run, result, [*write_report(run), *trace(run, finalists.champion)])


def _resume(
    search: Any, source: ConfigSource | None, overrides: Overrides, caller: Caller, why_new: str | None = None
) -> EvolveResult:
    with open_earlier(search, source, overrides, why_new) as earlier, advising(earlier.run_id, caller):
        return _search(earlier.config, caller, earlier)
