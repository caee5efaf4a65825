"""How configs and answers are written to runs, and read back."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import yaml

from harness.prices import Price
from toolkit.config.settings import Config
from toolkit.data.dataset import Dataset
from toolkit.data.results import Results
from toolkit.tracking.moved import FIRST_FOLDER, rebased
from toolkit.tracking.store import (
    CHANGED,
    HELD_OUT,
    QUESTIONS,
    TRACES,
    Row,
    Tracker,
    storable,
)

CAPPED_BY, CONTINUES, REVISION = "vh.capped_by", "vh.continues", "vh.revision"  # tags of a search
MODEL = "vh.model"


def log_config(tracker: Tracker, run_id: str, tree: Mapping[str, Mapping[str, object]]) -> None:
    params = {f"{section}.{key}": value for section, values in tree.items() for key, value in values.items()}
    tracker.log(run_id, params=params)
    tracker.log_text(run_id, "config.yaml", yaml.safe_dump(tree, sort_keys=False, allow_unicode=True))


def log_questions(tracker: Tracker, run_id: str, dataset: Dataset) -> None:
    sizes = {"validation": len(dataset.side("validation")), "held_out": len(dataset.side("held-out"))}
    tracker.log_json(run_id, "data.json", {"fingerprint": dataset.fingerprint, **sizes})
    rows = [
        {
            "id": question.id,
            "split": question.split,
            "video": question.video,
            "group": question.group,
            "unit": question.unit,
            "category": question.category,
            "facets": dict(question.facets),
            "start": question.start_s,
            "end": question.end_s,
            "question": question.text,
            "options": list(question.options),
            "answer": question.answer,
            "spans": [list(span) for span in question.spans],
        }
        for question in dataset.questions
    ]
    tracker.log_table(run_id, QUESTIONS, rows)


def tracked_config(tracker: Tracker, run_id: str) -> Config:
    """As it last ran. Its paths have followed the project's folder, if that was moved with the store."""
    top = tracker.search_of(tracker.run(run_id))
    settings = yaml.safe_load(tracker.text(top.info.run_id, "config.yaml"))
    if CHANGED in tracker.listing(top.info.run_id):
        for section, keys in tracker.read_json(top.info.run_id, CHANGED).items():
            settings[section] |= keys
    if tracker.database and (first := top.data.tags.get(FIRST_FOLDER)):
        settings = rebased(settings, Path(first), tracker.database.absolute().parent)
    return Config.from_record(settings)


def log_validation(
    tracker: Tracker, run_id: str, results: Results, price: Price | None = None, *, stopped: bool = False
) -> None:
    """A harness's answers, its status and, unless it failed, its score and cost."""
    if results.answers:
        tracker.log_table(run_id, TRACES, _rows(results))
    if results.failure:
        tracker.log(run_id, tags={"vh.status": "failed", "vh.failure": str(results.failure)})
    else:
        score = (
            {"partial_score": results.score, "questions": len(results.answers)}
            if stopped
            else {"val_score": results.score}
        )
        metrics = {**score, **_costs(results, price), "unreadable_share": results.unreadable_share}
        tracker.log(run_id, metrics=metrics, tags={"vh.status": "stopped" if stopped else "scored"})


def log_held_out(tracker: Tracker, run_id: str, results: Results) -> None:
    log_answers(tracker, run_id, results, HELD_OUT, "held_out_score")
    tracker.log(run_id, metrics={"held_out_frames": results.usage.frames})


def log_answers(tracker: Tracker, run_id: str, results: Results, table: str, metric: str) -> None:
    """The metric comes last, so that a reader who sees it finds the table."""
    tracker.log_table(run_id, table, _rows(results))
    tracker.log(run_id, metrics={metric: results.score})


def _costs(results: Results, price: Price | None) -> dict[str, float | None]:
    means = {f"mean_{counter}": mean for counter, mean in asdict(results.usage).items()}
    return {**means, "mean_tokens": results.mean_tokens, "mean_dollars": results.mean_dollars(price)}


def _rows(results: Results) -> list[Row]:
    return [
        {
            "id": answer.question.id,
            "video": answer.question.video,
            "category": answer.question.category,
            "prediction": answer.outcome.prediction,
            "score": answer.score,
            "probabilities": answer.outcome.probabilities or None,
            **asdict(answer.outcome.usage),
            "input_tokens": answer.outcome.tokens and float(answer.outcome.tokens.input),
            "output_tokens": answer.outcome.tokens and float(answer.outcome.tokens.output),
            "error": storable(str(answer.error)) if answer.error else None,
        }
        for answer in results.answers
    ]
