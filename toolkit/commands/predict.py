"""`predict`: answers for a whole table of questions that have no gold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import count
from pathlib import Path

from harness.cache import content_key
from harness.errors import InputError
from harness.prices import dollars_of
from harness.runtime.services import Models
from toolkit.config.loading import ConfigSource, Overrides
from toolkit.config.settings import Config
from toolkit.data.questions import Question
from toolkit.data.table import read_unlabelled
from toolkit.evaluation.context import open_context
from toolkit.evaluation.deployed_settings import settings_for
from toolkit.evaluation.notes import budget_notes
from toolkit.evaluation.predicting import Prediction, answer_questions
from toolkit.evaluation.row_file import RowFile
from toolkit.evaluation.unfinished import Unfinished
from toolkit.outputs import destination
from toolkit.progress import Progress


@dataclass(frozen=True)
class PredictResult:
    questions: int
    unanswered: int  # the row is bad, the harness failed, or its answer cannot be read
    output: str | None
    predictions: list[Prediction]  # in the table's order
    warnings: list[str]
    mean_tokens: float | None = None  # read and written for a question, cached or not
    dollars: float | None = None  # what this command paid; None without `executor.price`


def predict(
    harness: str | Path,
    table: str | Path,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    output: str | Path | None = None,
    force: bool = False,
    progress: Progress | None = None,
    models: Models | None = None,
) -> PredictResult:
    """Answer each row of a table in the format of docs/data.md, whose gold, if any, is ignored.

    Videos are looked for beside the table, or in `data.videos`. `output` names a .csv or .jsonl file to
    write, which replaces another only with `force`. The settings are found as for `ask`. A bad row, a
    broken video or a failure of the harness costs only its row. After a stop, the same call goes on.
    """
    harness, table = str(harness), Path(table).expanduser().absolute()
    if not table.is_file():
        raise InputError(f"The table {table} is no file. Check its path.")
    settings = settings_for(harness, config, overrides)
    questions, bad = read_unlabelled(table, settings.data.videos or table.parent, is_open=settings.data.open)
    inputs = _digest(settings, harness, questions)
    work = Unfinished(settings, "predict", harness, table.resolve(), inputs=inputs)
    if output is not None:
        output = destination("--output", output, ".csv", ".jsonl")
        tables = [one for one in (table, settings.data.path) if one and one.exists()]
        if output.exists() and any(map(output.samefile, tables)):
            raise InputError(f"--output: {output} holds the questions. Name another file.")
        if output.exists() and not (force or work.rows_in(output)):
            raise InputError(f"--output: {output} exists. Name another file, or add --force to replace it.")
    found = {row.position: Prediction.failed(row.id, row.video, row.question, row.error) for row in bad}
    free = (position for position in count() if position not in found)
    positions = {question.id: position for question, position in zip(questions, free, strict=False)}

    def add(prediction: Prediction) -> None:
        found[position := positions[prediction.id]] = prediction
        file.add(position, vars(prediction))

    with (
        open_context(
            settings,
            (),
            [harness],
            progress or Progress(),
            models,
            (questions, ()),
            work,
            lenient=True,
        ) as context,
        work.running(),
        RowFile(output, [field.name for field in fields(Prediction)], work) as file,
    ):
        for position, prediction in found.items():
            file.add(position, vars(prediction))
        for one in questions:
            if one.id in context.broken:
                add(Prediction.failed(one.id, one.video, one.text, context.broken[one.id]))
        results = answer_questions(context, lambda answer: add(Prediction.of(answer)))
        if any(one.error for one in found.values()):
            work.keep_replies()
        dollars = dollars_of(settings.executor.price, context.scorer.tally())
    predictions = [found[position] for position in sorted(found)]
    return PredictResult(
        len(predictions),
        sum(one.prediction is None for one in predictions),
        None if output is None else str(output),
        predictions,
        list(budget_notes({context.harnesses[0].name: results})),
        results.mean_tokens,
        dollars,
    )


def _digest(settings: Config, harness: str, questions: Sequence[Question]) -> str:
    """It changes when a row, a video, the harness's file or a setting is mended."""
    files = {one.path for one in questions} | {Path(harness).expanduser()}
    changed_at = [file.stat().st_ctime_ns for file in sorted(files) if file.is_file()]
    return content_key(settings.model_dump_json(), list(map(repr, questions)), changed_at)
