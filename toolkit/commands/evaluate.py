"""`evaluate`: one harness on one split."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from analysis.records import Dropped
from analysis.verdicts import score_interval
from harness.errors import InputError, ToolkitError
from harness.runtime.services import Models
from toolkit.askable import score_askable
from toolkit.config import ConfigSource, Overrides, fallback_config, load_config
from toolkit.data.questions import Split
from toolkit.harnesses import RUN_ID
from toolkit.outputs import destination
from toolkit.progress import Progress
from toolkit.scoring import CategoryScore, Sheet
from toolkit.tracking.dropped import log_dropped
from toolkit.tracking.records import (
    log_held_out,
    log_questions,
    log_validation,
    start_top_run,
    tracked_config,
)
from toolkit.tracking.store import SOURCE, Tracker
from toolkit.workbench import open_workbench

_ROW_OR_NOTHING = re.compile(rb'(\{"id": .*, "prediction": .*, "score": [^"]*\}\s*)?')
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
    interval: tuple[float, float] | None  # 95%, clustered by video
    mean_frames: float
    unreadable_share: float
    categories: dict[str, dict[str, CategoryScore]]  # `score` pools all the questions
    dropped: list[Dropped]  # which `questions` leaves out


def evaluate(
    harness: str | Path,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    split: Literal["validation", "held-out", "all"] = "validation",
    predictions: str | Path | None = None,
    progress: Progress | None = None,
    models: Models | None = None,
) -> EvaluateResult:
    """Score a harness: a seed's name, a .py file, or the run id of a candidate or of a search's champion.

    Without `config`, a run id uses the config that it was tracked with, and anything else the
    quickstart. `predictions` names a JSONL file to write. Raises InputError for bad input, and
    ToolkitError if the harness fails.
    """
    harness, progress = str(harness), progress or Progress()
    if split not in _SIDES:
        raise InputError(f"split is {split!r}. Choose from {', '.join(_SIDES)}.")
    if config is None:
        is_run = RUN_ID.fullmatch(harness)
        config = tracked_config(Tracker(create=False), harness) if is_run else fallback_config()
    settings = load_config(config, overrides)
    if predictions is not None:
        predictions = destination("--predictions", predictions)
        if _holds_other_content(predictions):
            raise InputError(f"--predictions: {predictions} holds something else. Name another file.")

    with open_workbench(
        settings, () if split == "all" else _SIDES[split], [harness], progress, models
    ) as bench:
        settings, name, source = bench.config, bench.harnesses[0].name, bench.harnesses[0].source
        questions = [question for question in bench.dataset.questions if question.split in _SIDES[split]]
        tracker = Tracker(create=True)
        with tracker.running(
            start_top_run(tracker, f"evaluate {name}", "evaluation", settings, bench.dataset)
        ) as run_id:
            tracker.log_text(run_id, SOURCE, source)
            log_questions(tracker, run_id, bench.dataset)
            progress.doing(f"{name} on {split}")
            progress.expect(len(questions))
            sheet, dropped = score_askable(bench, source, questions)
            for side in _SIDES[split]:
                log_dropped(tracker, run_id, side, [one for one in dropped if one.split == side])
            _track(tracker, run_id, sheet, split)
            if sheet.failure:
                where = next(
                    (f" on question {a.question.id!r}" for a in sheet.answers if a.error is sheet.failure), ""
                )
                raise ToolkitError(f"The harness {name} failed{where}: {sheet.failure}")
    if predictions is not None:
        rows = (
            {"id": a.question.id, "prediction": a.outcome.prediction, "score": a.score} for a in sheet.answers
        )
        predictions.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    interval = score_interval(sheet.scores, [answer.question.video for answer in sheet.answers])
    return EvaluateResult(
        run_id,
        name,
        split,
        len(sheet.answers),
        sheet.score,
        interval,
        sheet.usage.frames,
        sheet.unreadable_share,
        sheet.by_category(),
        dropped,
    )


def _holds_other_content(path: Path) -> bool:
    """Only earlier predictions may be replaced, so that a slip costs no questions, harness or store."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return not _ROW_OR_NOTHING.fullmatch(file.readline(2**16))


def _track(tracker: Tracker, run_id: str, sheet: Sheet, split: str) -> None:
    validation, held_out = ([a for a in sheet.answers if a.question.split == side] for side in _SIDES["all"])
    if validation or sheet.failure:
        log_validation(tracker, run_id, Sheet(validation, sheet.failure))
    if not sheet.failure:
        if held_out:
            log_held_out(tracker, run_id, Sheet(held_out, None))
        metrics = {"score": sheet.score, "mean_frames": sheet.usage.frames}
        tracker.log(run_id, metrics=metrics, tags={"vh.split": split, "vh.status": "scored"})
