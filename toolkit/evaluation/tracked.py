"""Scoring single harnesses, each as a run of its own, for `evaluate` and `compare`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from analysis.findings.words import unreadable
from analysis.records import Dropped
from analysis.stats.verdicts import score_interval
from harness.errors import InputError, ToolkitError
from harness.prices import Price, dollars_of
from harness.runtime.services import Models
from stages.records import Proposal
from toolkit.config.loading import ConfigSource, Overrides, fallback_config, load_config
from toolkit.config.names import RUN_ID, is_file_name
from toolkit.config.settings import Config
from toolkit.data.majority import majority
from toolkit.data.questions import Split
from toolkit.data.results import Answer, CategoryScore, Results
from toolkit.evaluation.context import EvaluationContext, open_context
from toolkit.evaluation.deployed_settings import run_settings, settings_for
from toolkit.evaluation.notes import budget_notes, setup_notes
from toolkit.evaluation.readable import CutOffWatch, require_answers
from toolkit.evaluation.refused import score_without_refused
from toolkit.evaluation.unfinished import Unfinished
from toolkit.progress import Progress
from toolkit.tracking.dropped import log_dropped
from toolkit.tracking.records import log_config, log_held_out, log_questions, log_validation
from toolkit.tracking.store import SOURCE, Tracker

_SIDES: dict[str, tuple[Split, ...]] = {
    "validation": ("validation",),
    "held-out": ("held-out",),
    "all": ("validation", "held-out"),
}


@dataclass(frozen=True)
class EvaluateResult:
    run_id: str
    harness: str
    split: str
    questions: int
    score: float  # in percent
    interval: tuple[float, float] | None  # 95%, clustered by group or else by video
    majority: float  # the score of the best constant answer
    majority_answer: str
    mean_frames: float
    mean_tokens: float | None  # read and written for a question, cached or not; None if they are unknown
    mean_dollars: float | None  # for those tokens, which is what a question costs once deployed
    dollars: float | None  # what this evaluation paid; like `mean_dollars`, None without `executor.price`
    unreadable_share: float
    categories: dict[str, dict[str, CategoryScore]]  # `score` pools all the questions
    dropped: list[Dropped]  # which `questions` leaves out
    warnings: list[str]


def scoring_settings(harnesses: Sequence[str], config: ConfigSource | None, overrides: Overrides) -> Config:
    """Without `config`: those of the first run among the harnesses, or else the quickstart's.

    An exported file that is scored alone keeps its own limits, as it does when it is put to work.
    """
    if config is None and (run_id := next(filter(RUN_ID.fullmatch, harnesses), None)):
        return run_settings(Tracker(create=False), run_id, overrides)
    config = fallback_config() if config is None else config
    if len(harnesses) == 1 and Path(harnesses[0]).expanduser().is_file() and is_file_name(harnesses[0]):
        return settings_for(harnesses[0], config, overrides)
    return load_config(config, overrides)


@contextmanager
def open_evaluation(
    config: Config,
    harnesses: Sequence[str],
    split: str,
    work: Unfinished,
    progress: Progress,
    models: Models | None,
) -> Iterator[tuple[EvaluationContext, Tracker]]:
    if split not in _SIDES:
        raise InputError(f"split is {split!r}. Choose from {', '.join(_SIDES)}.")
    needed = () if split == "all" else _SIDES[split]
    with open_context(config, needed, harnesses, progress, models, work=work) as context:
        tracker, replies = Tracker(create=True), context.runtime.services.executor.store
        with work.running():
            yield context.keeping_marks(lambda judge: work.marks(replies, judge.fingerprint)), tracker


def evaluate_harness(
    context: EvaluationContext,
    tracker: Tracker,
    harness: Proposal,
    split: str,
    on_answer: Callable[[Answer], None] = lambda _: None,
) -> EvaluateResult:
    """Raises ToolkitError if the harness fails."""
    name, source, watch = harness.name, harness.source, CutOffWatch(context)
    questions = [question for question in context.dataset.questions if question.split in _SIDES[split]]
    price, before = context.config.executor.price, context.scorer.tally()

    def take(answer: Answer) -> None:
        if not answer.error:
            on_answer(answer)
        watch.see(answer)

    run_id = tracker.start(f"evaluate {name}", context.tags("evaluation"))
    log_config(tracker, run_id, context.config.model_dump(mode="json"))
    with tracker.running(run_id):
        tracker.log_text(run_id, SOURCE, source)
        log_questions(tracker, run_id, context.dataset)
        context.progress.doing(f"{name} on {split}")
        context.progress.expect(len(questions))
        results, dropped = score_without_refused(context, source, questions, take)
        for side in _SIDES[split]:
            log_dropped(tracker, run_id, side, [one for one in dropped if one.split == side])
        if results.failure:
            log_validation(tracker, run_id, Results(_on("validation", results), results.failure))
            where = next(
                (f" on question {a.question.id!r}" for a in results.answers if a.error is results.failure), ""
            )
            raise ToolkitError(f"The harness {name} failed{where}: {results.failure}")
        require_answers(context, source, results.answers)
        floor = majority([answer.question for answer in results.answers])
        dollars = dollars_of(price, context.scorer.tally() - before)
        tracker.log(run_id, metrics={"majority": floor.score, "dollars": dollars})
        _track(tracker, run_id, results, split, price)
    return EvaluateResult(
        run_id,
        name,
        split,
        len(results.answers),
        results.score,
        score_interval(results.scores, [answer.question.unit for answer in results.answers]),
        floor.score,
        floor.answer,
        results.usage.frames,
        results.mean_tokens,
        results.mean_dollars(price),
        dollars,
        results.unreadable_share,
        results.by_category(),
        dropped,
        [
            *unreadable({name: results.unreadable_share}),
            *budget_notes({name: results}),
            *setup_notes(context),
        ],
    )


def _track(tracker: Tracker, run_id: str, results: Results, split: str, price: Price | None) -> None:
    if validation := _on("validation", results):
        log_validation(tracker, run_id, Results(validation, None), price)
    if held_out := _on("held-out", results):
        log_held_out(tracker, run_id, Results(held_out, None))
    metrics = {
        "score": results.score,
        "mean_frames": results.usage.frames,
        "mean_tokens": results.mean_tokens,
        "mean_dollars": results.mean_dollars(price),
    }
    tracker.log(run_id, metrics=metrics, tags={"vh.split": split, "vh.status": "scored"})


def _on(split: Split, results: Results) -> list[Answer]:
    return [answer for answer in results.answers if answer.question.split == split]
