"""Scoring single harnesses, each as a run of its own, for `evaluate` and `compare`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from analysis.findings.words import unreadable
from analysis.records import Dropped
from analysis.verdicts import score_interval
from harness.cache import Store
from harness.errors import InputError, ToolkitError
from harness.runtime.services import Models
from stages.records import Proposal
from toolkit.askable import score_askable
from toolkit.config import ConfigSource, Overrides, fallback_config, load_config
from toolkit.data.questions import Split
from toolkit.deployed_settings import run_settings, settings_for
from toolkit.harnesses import RUN_ID, is_file_name
from toolkit.majority import majority
from toolkit.notes import budget_notes, setup_notes
from toolkit.progress import Progress
from toolkit.readable import CutOffWatch, require_answers
from toolkit.scoring import Answer, CategoryScore, Sheet
from toolkit.settings import Config
from toolkit.tracking.dropped import log_dropped
from toolkit.tracking.records import log_held_out, log_questions, log_validation, start_top_run
from toolkit.tracking.store import SOURCE, Tracker
from toolkit.unfinished import Unfinished
from toolkit.workbench import Workbench, open_workbench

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
) -> Iterator[tuple[Workbench, Tracker]]:
    if split not in _SIDES:
        raise InputError(f"split is {split!r}. Choose from {', '.join(_SIDES)}.")
    needed = () if split == "all" else _SIDES[split]
    with open_workbench(config, needed, harnesses, progress, models, revision=work.revision) as bench:
        tracker = Tracker(create=True)
        for judge in {question.judge for question in bench.dataset.questions if question.judge}:
            judge.keep_in(_Marks(bench.runtime.services.executor.store, work.revision + judge.fingerprint))
        with work.running():
            yield bench, tracker


def evaluate_harness(
    bench: Workbench,
    tracker: Tracker,
    harness: Proposal,
    split: str,
    on_answer: Callable[[Answer], None] = lambda _: None,
) -> EvaluateResult:
    """Raises ToolkitError if the harness fails."""
    name, source, watch = harness.name, harness.source, CutOffWatch(bench)
    questions = [question for question in bench.dataset.questions if question.split in _SIDES[split]]

    def take(answer: Answer) -> None:
        if not answer.error:
            on_answer(answer)
        watch.see(answer)

    run_id = start_top_run(tracker, f"evaluate {name}", "evaluation", bench)
    with tracker.running(run_id):
        tracker.log_text(run_id, SOURCE, source)
        log_questions(tracker, run_id, bench.dataset)
        bench.progress.doing(f"{name} on {split}")
        bench.progress.expect(len(questions))
        sheet, dropped = score_askable(bench, source, questions, take)
        for side in _SIDES[split]:
            log_dropped(tracker, run_id, side, [one for one in dropped if one.split == side])
        if sheet.failure:
            log_validation(tracker, run_id, Sheet(_on("validation", sheet), sheet.failure))
            where = next(
                (f" on question {a.question.id!r}" for a in sheet.answers if a.error is sheet.failure), ""
            )
            raise ToolkitError(f"The harness {name} failed{where}: {sheet.failure}")
        require_answers(bench, source, sheet.answers)
        floor = majority([answer.question for answer in sheet.answers])
        _track(tracker, run_id, sheet, split, floor.score)
    return EvaluateResult(
        run_id,
        name,
        split,
        len(sheet.answers),
        sheet.score,
        score_interval(sheet.scores, [answer.question.unit for answer in sheet.answers]),
        floor.score,
        floor.answer,
        sheet.usage.frames,
        sheet.unreadable_share,
        sheet.by_category(),
        dropped,
        [*unreadable({name: sheet.unreadable_share}), *budget_notes({name: sheet}), *setup_notes(bench)],
    )


def _track(tracker: Tracker, run_id: str, sheet: Sheet, split: str, floor: float) -> None:
    if validation := _on("validation", sheet):
        log_validation(tracker, run_id, Sheet(validation, None))
    if held_out := _on("held-out", sheet):
        log_held_out(tracker, run_id, Sheet(held_out, None))
    metrics = {"score": sheet.score, "mean_frames": sheet.usage.frames, "majority": floor}
    tracker.log(run_id, metrics=metrics, tags={"vh.split": split, "vh.status": "scored"})


def _on(split: Split, sheet: Sheet) -> list[Answer]:
    return [answer for answer in sheet.answers if answer.question.split == split]


class _Marks(Store):
    """The user's scorer may be a model too, so its marks last as long as the replies do."""

    def __init__(self, replies: Store, prefix: str) -> None:
        self._replies = replies
        self._prefix = prefix

    def get(self, key: str, compute: Callable[[], bytes]) -> bytes:
        return self._replies.get(self._prefix + key, compute)
