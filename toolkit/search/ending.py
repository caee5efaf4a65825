"""From a search's finalists to its result: the held-out scores, the report and the champion's traces."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlflow.exceptions import MlflowException

from analysis.findings.groups import DEFAULT_GAIN_PP, findings
from analysis.findings.words import warnings
from analysis.report.page import page
from harness.errors import InputError
from stages.engine.loop import Search
from stages.records import Candidate
from stages.search import Finalists
from toolkit.data.majority import majority
from toolkit.evaluation.notes import budget_notes, setup_notes
from toolkit.search.held_out import HeldOut
from toolkit.search.result import EvolveResult, Size
from toolkit.search.run import SearchRun
from toolkit.search.traces import trace_champion
from toolkit.tracking.reading import SearchReader
from toolkit.tracking.records import CAPPED_BY
from toolkit.tracking.store import SUMMARY


def score_held_out(run: SearchRun, search: Search, finalists: Finalists) -> EvolveResult:
    with run.phase("held-out"):
        standings = HeldOut(run).score(search, finalists)
    floors = {"majority": majority(run.held_out).score, "majority_validation": majority(run.validation).score}
    run.tracker.log(run.search_id, metrics=floors)
    log_notes(run, search, finalists)
    return EvolveResult(
        run.search_id,
        len(search.evolved),
        *standings,
        majority=floors["majority"],
        majority_validation=floors["majority_validation"],
        validation=Size.of(run.validation),
        held_out=Size.of(run.held_out),
        dropped=list(run.context.dropped),
        seconds=0,
        frame_cap=search.settings.select_under_frames,
        warnings=[],
        spent=[],
    )


def log_notes(run: SearchRun, search: Search, finalists: Finalists) -> None:
    """Track what has limited the search so far."""
    notes = list(_notes(run, search, finalists))
    cap = search.ended_by or ("dollars" if run.funds and run.funds.given_up else None)
    tags = {"vh.notes": json.dumps(notes, ensure_ascii=False) if notes else None, CAPPED_BY: cap}
    run.tracker.log(run.search_id, tags=tags)


def summarise(run: SearchRun, result: EvolveResult, warned: Sequence[str] = ()) -> EvolveResult:
    """Track the result, with all that has been spent by now."""
    totals, spent = run.meter.totals(), list(run.meter.phases)
    dollars = run.meter.dollars(totals)
    result = replace(result, seconds=totals["seconds"], spent=spent, dollars=dollars, warnings=list(warned))
    run.tracker.log_json(run.search_id, SUMMARY, result)
    return result


def write_report(run: SearchRun) -> list[str]:
    """Returns warnings."""

    def write() -> list[str]:
        try:
            record = replace(SearchReader(run.tracker).search(run.search_id), state="finished")
        except InputError as error:  # an artifact that is lost stays lost, however often it is resumed
            return [f"The report could not be finished: {error}"]
        found = findings([record], DEFAULT_GAIN_PP)
        run.tracker.log_text(run.search_id, "report.html", page([record], found))
        return list(warnings(found.searches[0]))

    run.progress.doing("writing the report")
    with run.phase("report", "tracking_s"):
        return run.journal.once("report", write)


def trace(run: SearchRun, champion: Candidate) -> list[str]:
    """Track the champion's calls in MLflow Tracing. Returns warnings."""

    def write() -> list[str]:
        run_id, source = run.run_ids[champion.name], champion.proposal.source
        try:
            trace_champion(run.tracker, run_id, source, run.context.scorer, run.validation)
        except (MlflowException, NotImplementedError) as error:  # a server may take no spans
            if run.tracker.is_local:
                raise
            return [f"The tracing could not be finished: {error}"]
        return []

    with run.phase("tracing", "tracking_s"):
        return run.journal.once("tracing", write)


def _notes(run: SearchRun, search: Search, finalists: Finalists) -> Iterator[str]:
    yield from run.journal.noted("notes") or ()
    if cap := search.ended_by:
        yield (
            f"search.{cap} ended the search after {len(search.evolved)} of {search.settings.candidates} "
            f"candidates. To go on: vh-toolkit evolve --resume {run.search_id} --set search.{cap}=MORE"
        )
    if run.funds and run.funds.given_up:
        yield f"search.dollars left too little for {'; '.join(run.funds.given_up)}."
    harnesses = [finalists.champion, finalists.best_seed, *search.seeds, *search.evolved]
    scorer, questions = run.context.scorer, run.validation
    yield from budget_notes({one.name: scorer.results(one.proposal.source, questions) for one in harnesses})
    yield from setup_notes(run.context)
