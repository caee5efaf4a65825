"""`show`: the frames, prompts, replies and gold behind one tracked answer."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from harness.answers.spans import Span
from harness.errors import InputError
from harness.guard import violations
from harness.runtime.services import Models
from harness.usage import Exchange
from toolkit.config.loading import ConfigSource, Overrides, load_config
from toolkit.data.dataset import read_questions
from toolkit.data.questions import Spans
from toolkit.data.results import Answer
from toolkit.evaluation.context import open_context
from toolkit.evaluation.deployed_settings import run_settings
from toolkit.evaluation.harnesses import harness_run
from toolkit.outputs import destination
from toolkit.progress import Progress
from toolkit.tracking.store import AUDIT, COMPLETED, HELD_OUT, QUESTIONS, TRACES, Row, Tracker

_TOLERANCE = 0.01  # of a probability or a second


@dataclass(frozen=True)
class ShowResult:
    run_id: str
    harness: str
    id: str
    split: str
    video: str
    question: str
    options: tuple[str, ...]
    gold: str | Spans
    prediction: str | Span | None  # the tracked one
    score: float  # tracked, from 0 to 1
    error: str | None
    exchanges: Sequence[Exchange]  # of the replay
    differences: list[str]  # between the replay and what was tracked
    fresh_calls: int  # those that the cache did not hold, so that their replies may not be the first ones
    page: str | None


def show(
    run_id: str,
    question_id: str,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    page: str | Path | None = None,
    progress: Progress | None = None,
    models: Models | None = None,
) -> ShowResult:
    """Replay one tracked answer of a harness, or of a search's champion. Nothing is tracked.

    It needs the data and the model, by default those of the run. `page` names an HTML file to write,
    which also holds the pictures as the model got them.
    """
    if page is not None:
        page = destination("--page", page, ".html", ".htm")
    tracker = Tracker(create=False)
    run = harness_run(tracker, tracker.run(run_id).info.run_id)
    run_id = run.info.run_id
    tracked = _rows(tracker, run_id, TRACES, COMPLETED, HELD_OUT, AUDIT)
    if question_id not in tracked:
        known = ", ".join(list(tracked)[:3]) or "none"
        raise InputError(f"Run {run_id} answered no question {question_id!r}. Give an id such as: {known}.")
    settings = (
        load_config(config, overrides) if config else run_settings(tracker, run_id, overrides, scorer=False)
    )
    # A run may come from anybody, so its scorer is not run.
    questions, problems = read_questions(load_config(settings, {"data.scorer": None}))
    if not (asked := [question for question in questions if question.id == question_id]):
        raise InputError(
            f"data.path no longer holds the question {question_id!r}. Restore it.", *problems[:3]
        )

    with open_context(settings, (), [run_id], progress or Progress(), models, (asked, ())) as context:
        if refusals := violations(source := context.harnesses[0].source):
            raise InputError(*(f"Run {run_id}, {refusal}." for refusal in refusals))
        (answer,) = context.scorer.transcripts(source, asked, pictures=page is not None)
        question, row = answer.question, tracked[question_id]
        then = _rows(tracker, tracker.search_of(run).info.run_id, QUESTIONS).get(question_id, {})
        result = ShowResult(
            run_id=run_id,
            harness=run.info.run_name.removeprefix("evaluate "),
            id=question_id,
            split=question.split,
            video=question.video,
            question=question.text,
            options=question.options,
            gold=question.answer or question.spans,
            prediction=tuple(row["prediction"]) if isinstance(row["prediction"], list) else row["prediction"],
            score=row["score"],
            error=row.get("error"),
            exchanges=[replace(one, jpegs=()) for one in answer.outcome.exchanges],
            differences=_differences(then | row, answer),
            fresh_calls=context.scorer.tally()["paid_calls"],
            page=None if page is None else str(page),
        )
        if page is not None:
            _write_page(page, result, answer.outcome.exchanges)
    return result


def _rows(tracker: Tracker, run_id: str, *tables: str) -> dict[str, Row]:
    logged = tracker.listing(run_id)
    return {row["id"]: row for table in tables if table in logged for row in tracker.table(run_id, table)}


def _differences(tracked: Row, replay: Answer) -> list[str]:
    question, outcome = replay.question, replay.outcome
    now = {
        "video": question.video,
        "question": question.text,
        "options": list(question.options),
        "answer": question.answer,
        "prediction": outcome.prediction,
        "score": tracked["score"] if question.is_open else replay.score,
        "probabilities": outcome.probabilities or None,
        "frames": outcome.usage.frames,
        "calls": outcome.usage.calls,
        "error": str(replay.error) if replay.error else None,
    }
    return [
        f"{key} was {tracked[key]!r} and is now {value!r}"
        for key, value in now.items()
        if key in tracked and not _same(tracked[key], value)
    ]


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)
    if isinstance(old, int | float | list) and isinstance(new, float | tuple):
        return bool(np.allclose(old, new, rtol=0, atol=_TOLERANCE))
    return bool(old == new)


def _write_page(path: Path, result: ShowResult, exchanges: Sequence[Exchange]) -> None:
    calls = [
        (
            one,
            [
                (label, base64.b64encode(jpeg).decode())
                for label, jpeg in zip(one.shown, one.jpegs, strict=True)
            ],
        )
        for one in exchanges
    ]
    text = files(__package__).joinpath("show.html.j2").read_text(encoding="utf-8")
    template = jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    path.write_text(template.render(result=result, calls=calls), encoding="utf-8", errors="replace")
