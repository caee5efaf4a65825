"""Opening a search, new or resumed: the checks, its journal and its run in MLflow."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from harness.bill import CapReachedError
from harness.errors import DeadEndError, InfrastructureError, NoProposalError
from harness.runtime.services import Models
from stages.protocols import Proposer
from toolkit.config.settings import Config
from toolkit.evaluation.context import EvaluationContext
from toolkit.evaluation.unfinished import Unfinished
from toolkit.progress import Progress
from toolkit.resume.answers import JournalWork
from toolkit.resume.earlier import EarlierSearch
from toolkit.resume.journal import DivergedError, Journal
from toolkit.resume.manifest import Manifest
from toolkit.resume.tracker import ResumingTracker
from toolkit.search.billing import BILL, call_meter, open_bill
from toolkit.search.funds import SearchFunds
from toolkit.search.preflight import open_search_context
from toolkit.search.run import SearchRun
from toolkit.tracking.databases import race_storage
from toolkit.tracking.journals import JOURNAL
from toolkit.tracking.records import CAPPED_BY, CONTINUES, REVISION, log_config, log_questions
from toolkit.tracking.store import MANIFEST, Tracker


@dataclass(frozen=True)
class Caller:
    """What `evolve` is handed beside the settings."""

    progress: Progress
    models: Models | None
    proposer: Proposer | None
    started: float  # by the monotonic clock


@contextmanager
def open_search(config: Config, caller: Caller, earlier: EarlierSearch | None = None) -> Iterator[SearchRun]:
    """Nothing is written until every check has passed. Leaving without an error finishes the search."""
    own_journal = earlier.journal if earlier and not earlier.why_new else None
    journal = own_journal or Journal(uuid.uuid4().hex)
    left = Unfinished(config, "evolve", config.data.path)  # by a search whose proposer failed
    revision = earlier.revision if earlier else str(left.revision) if left.goes_on else journal.name
    bill = open_bill(config, earlier, own_proposer=caller.proposer is not None)
    work = JournalWork(journal, revision, call_meter(config, bill, earlier))
    with ExitStack() as stack:
        if earlier:
            caller.progress.resumed(earlier.seconds)
        # A resumed search keeps its seeds, though `latest` or a file's content may have changed.
        seeds, is_own = () if earlier else config.search.seeds or (), caller.proposer is not None
        context = stack.enter_context(
            open_search_context(config, seeds, caller.progress, caller.models, work, own_proposer=is_own)
        )
        stack.callback(journal.close)  # before the context, whose last errors are no answers
        if earlier:
            context = replace(context, harnesses=earlier.manifest.seeds)
        manifest = Manifest.of(context, caller.models, is_own)
        if earlier:
            earlier.require_same(manifest)
        is_edited = earlier is not None and earlier.manifest.data.has_other_scorer(manifest.data)
        context = context.keeping_marks(lambda judge: work.marks(judge.fingerprint if is_edited else ""))
        storage = race_storage(config.search.race_storage)
        tracker: Tracker
        if earlier and own_journal:
            tracker, run_id = ResumingTracker(journal, earlier.run_id), earlier.run_id
            manifest = earlier.manifest.model_copy(update={"data": manifest.data})
            earlier.record_changes(journal)
        else:
            tracker = Tracker(create=True)
            run_id = _start_run(tracker, journal.open(), context, manifest, earlier, revision)
            left.forget()
        run = SearchRun(context, journal, tracker, run_id, storage, caller.started, bill)
        billing = _billing(run.funds, journal) if run.funds else nullcontext()
        with advising(run_id, caller), _tracking(run, manifest, partial(left.leave, revision)), billing:
            yield run


@contextmanager
def _billing(funds: SearchFunds, journal: Journal) -> Iterator[None]:
    """The journal's figure runs ahead of the bill, and is put right at the end."""
    funds.bill.save_with(save := partial(journal.note, BILL))
    try:
        yield
    except CapReachedError:
        raise funds.shortfall() from None
    finally:
        with suppress(InfrastructureError):
            funds.bill.save_with(save)


@contextmanager
def advising(run_id: str, caller: Caller) -> Iterator[None]:
    """Whatever stops the search carries a note of how to go on."""
    try:
        yield
    except (DeadEndError, DivergedError):
        raise
    except BaseException as error:
        if not any(note.startswith("To go on") for note in getattr(error, "__notes__", ())):
            error.add_note(
                f'To go on, call toolkit.evolve(resume="{run_id}") with the same proposer and models.'
                if caller.models or caller.proposer
                else f"To go on: vh-toolkit evolve --resume {run_id}"
            )
        raise


def _start_run(
    tracker: Tracker,
    journal: Journal,
    context: EvaluationContext,
    manifest: Manifest,
    earlier: EarlierSearch | None,
    revision: str,
) -> str:
    """The journal is filled first, so that every run can be resumed."""
    if earlier:
        earlier.hand_on(journal)
    journal.note("basis", manifest.model_dump(mode="json"))
    journal.note("place", None)
    journal.note("revision", revision)
    rules = context.config.search
    title = f"{rules.method}-{rules.seed} {time.strftime('%b %d %H:%M')} {rules.feedback_level}"
    tags = context.tags("search") | {JOURNAL: journal.name, CONTINUES: earlier.run_id if earlier else None}
    if revision != journal.name:
        tags[REVISION] = revision
    run_id = tracker.start(title, tags)
    if earlier and earlier.journal:
        earlier.journal.discard()
    return run_id


@contextmanager
def _tracking(run: SearchRun, manifest: Manifest, leave_replies: Callable[[], None]) -> Iterator[None]:
    tracker, run_id = run.tracker, run.search_id
    try:
        with tracker.running(run_id):
            log_config(tracker, run_id, manifest.place.settings)
            log_questions(tracker, run_id, run.context.dataset)
            run.progress.started(run_id)
            yield
            tracker.log_json(run_id, MANIFEST, manifest)
    except DeadEndError as error:
        if isinstance(error, NoProposalError):
            leave_replies()
        run.journal.discard()
        raise
    if CAPPED_BY not in tracker.run(run_id).data.tags:  # else it may yet go on under a higher cap
        run.journal.discard()
