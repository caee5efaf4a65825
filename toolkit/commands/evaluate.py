"""`evaluate`: one harness on one split."""

import re
from pathlib import Path
from typing import Literal

from harness.errors import InputError
from harness.runtime.services import Models
from toolkit.config.loading import ConfigSource, Overrides
from toolkit.data.results import Answer
from toolkit.evaluation.row_file import RowFile
from toolkit.evaluation.tracked import EvaluateResult, evaluate_harness, open_evaluation, scoring_settings
from toolkit.evaluation.unfinished import Unfinished
from toolkit.outputs import destination, is_stream
from toolkit.progress import Progress

_COLUMNS = ("id", "prediction", "score")
_FIRST_LINE = re.compile(
    rb'(\{"id": .*, "prediction": .*, "score": [^"]*\}|\xef\xbb\xbf"id","prediction","score")\s*'
)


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
    quickstart. `predictions` names a file to write: CSV if it ends in .csv, and else JSONL. After a stop,
    the same call goes on. Raises InputError for bad input, and ToolkitError if the harness fails.
    """
    harness = str(harness)
    settings = scoring_settings([harness], config, overrides)
    path = None if predictions is None else _destination(predictions)
    work = Unfinished(settings, "evaluate", harness, settings.data.path, split)
    with (
        open_evaluation(settings, [harness], split, work, progress or Progress(), models) as (
            context,
            tracker,
        ),
        RowFile(path, _COLUMNS, work) as file,
    ):
        positions = {question.id: place for place, question in enumerate(context.dataset.questions)}

        def add(answer: Answer) -> None:
            cells = answer.question.id, answer.outcome.prediction, answer.score
            file.add(positions[answer.question.id], dict(zip(_COLUMNS, cells, strict=True)))

        result = evaluate_harness(context, tracker, context.harnesses[0], split, add)
        file.remove(positions[one.id] for one in result.dropped)
    return result


def _destination(name: str | Path) -> Path:
    """Only earlier predictions may be replaced, so that a slip costs no questions, harness or store."""
    path = destination("--predictions", name)
    if path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".tsv"):
        raise InputError(
            f"--predictions: {path} would not hold what its name says. End it in .csv or .jsonl."
        )
    if path.exists() and not is_stream(path) and path.stat().st_size:
        with path.open("rb") as file:
            if not _FIRST_LINE.fullmatch(file.readline(2**16)):
                raise InputError(f"--predictions: {path} holds something else. Name another file.")
    return path
